"""Advantages relative to the other responses to one prompt.

Each function takes one reward for each response, in either of two forms:

- `total_rewards` [..., m] alone: the last axis is one group;
- `total_rewards` [B] and `group` [B]: rows with equal labels form a group. Labels are integers or
  strings, in any order, and groups may differ in size.

Tied rewards get an advantage of exactly 0.
"""

import numpy as np
from numpy.typing import ArrayLike

from scorecheck.estimators._arrays import Floats, as_array, as_floats, as_number, wrong_shape
from scorecheck.estimators._kernels import load


def leave_one_out(total_rewards: ArrayLike, group: ArrayLike | None = None) -> Floats:
    """Return each sample's advantage over the mean of the others in its group. Also named `rloo`.

    A_i = R_i - (1 / (m - 1)) Σ_{k≠i} R_k

    Unbiased, since the baseline is independent of sample i (`scorecheck derive leave-one-out`).
    A group of one has no baseline, so it keeps its reward.

    Args:
        total_rewards: [..., m], or [B] with `group`.
        group: [B] labels.
    """
    return _advantages(total_rewards, group, load("groups").LEAVE_ONE_OUT)


rloo = leave_one_out


def dr_grpo(total_rewards: ArrayLike, group: ArrayLike | None = None) -> Floats:
    """Return each sample's advantage over the mean of its group, itself included.

    A_i = R_i - (1 / m) Σ_k R_k

    Biased in scale: the gradient's mean is (m - 1)/m of the truth (`scorecheck derive batch-mean-baseline`).

    Args:
        total_rewards: [..., m], or [B] with `group`.
        group: [B] labels.
    """
    return _advantages(total_rewards, group, load("groups").CENTRED)


def grpo(total_rewards: ArrayLike, group: ArrayLike | None = None, *, epsilon: float = 1e-6) -> Floats:
    """Return each sample's advantage over the mean of its group, in the group's standard deviations.

    A_i = (R_i - mean(R)) / (std(R) + ε), where std divides by m - 1

    Biased in direction, and can point downhill: `scorecheck derive batch-mean-baseline` justifies the
    numerator, and nothing justifies the denominator. A group of one gets 0.

    Args:
        total_rewards: [..., m], or [B] with `group`.
        group: [B] labels.
        epsilon: ε; may be 0.
    """
    return _advantages(total_rewards, group, load("groups").STANDARDISED, as_number("epsilon", epsilon))


def _advantages(total_rewards: ArrayLike, group: ArrayLike | None, kind: int, epsilon: float = 0.0) -> Floats:
    kernels = load("groups")
    (rewards,) = as_floats(("total_rewards",), total_rewards)
    if rewards.ndim == 0 or (group is not None and rewards.ndim != 1):
        raise wrong_shape("total_rewards", rewards, "[..., m], or [B] with group")
    if group is not None:
        group = as_array("group", group)
        if group.shape != rewards.shape:
            raise wrong_shape("group", group, f"{rewards.shape}, like total_rewards")
        if not (group.dtype.kind in "iu" and group.dtype.isnative and kernels.are_indices(group)):
            labels = group.tolist()
            indices = {label: index for index, label in enumerate(dict.fromkeys(labels))}
            if any(label != label for label in indices):
                raise ValueError("group must not hold NaN")
            group = np.fromiter(map(indices.__getitem__, labels), np.intp, len(labels))
    flat: Floats = kernels.advantages(rewards.ravel(), group, rewards.shape[-1], kind, epsilon)
    return flat.reshape(rewards.shape)
