"""Returns, critic targets and advantages: one reverse scan over time.

Arrays are [B, T], in either memory order, and the result has the order of `rewards`. For time-major
[T, B] data pass the transposes, which copies nothing. A row may pack several episodes and stop inside one.

As in Gymnasium, `terminated` and `truncated` say that the episode ends after this step, and both may be set.
`next_values` is the critic at the step's true successor, not at the state after a reset. It is ignored where
the episode terminated. Nothing after an episode's end reaches that episode, so padding may hold anything.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scorecheck.estimators._arrays import Floats, as_flags, as_floats, as_number, wrong_shape
from scorecheck.estimators._kernels import load


def discounted_returns(rewards: ArrayLike, episode_ends: ArrayLike | None = None, *, gamma: float) -> Floats:
    """Return the discounted reward-to-go [B, T].

    G_t = r_t + γ G_{t+1}, and G_t = r_t at an episode's or a row's last step

    Unbiased for Q^π on episodes that terminate (`scorecheck derive lambda-returns q-gradient`). It cannot
    see past a truncation: for that, use `td_lambda` with `lam=1`.

    Args:
        rewards: [B, T].
        episode_ends: [B, T]; without it each row is one episode, with rewards of 0 in padding.
        gamma: the discount.
    """
    (rewards,) = as_floats(("rewards",), rewards)
    ends = np.zeros_like(rewards, np.bool_) if episode_ends is None else episode_ends
    return _scan(
        "discounted_returns", ("rewards", "episode_ends"), (rewards,), (ends,), as_number("gamma", gamma, 1.0)
    )


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    gamma: float,
    lam: float,
) -> Floats:
    """Return generalised advantage estimates [B, T].

    A_t = δ_t + γ λ A_{t+1}, with δ_t = r_t + γ V(s_{t+1}) - V(s_t)

    The sum stops at an episode's or a row's last step. Unbiased with the exact critic, and with any critic
    at λ = 1 on episodes that terminate (`scorecheck derive lambda-returns gae-telescoping td-gradient`).

    Args:
        rewards, values, next_values, terminated, truncated: [B, T].
        gamma: the discount.
        lam: the trace decay λ.
    """
    return _scan(
        "gae",
        ("rewards", "values", "next_values", "terminated", "truncated"),
        (rewards, values, next_values),
        (terminated, truncated),
        as_number("gamma", gamma, 1.0),
        as_number("lam", lam, 1.0),
    )


def td_lambda(
    rewards: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    gamma: float,
    lam: float,
) -> Floats:
    """Return λ-returns [B, T], the targets for a critic.

    G_t = r_t + γ ((1 - λ) V(s_{t+1}) + λ G_{t+1}), with λ = 0 at an episode's or a row's last step

    This is `gae` plus V(s_t) (`scorecheck derive lambda-returns`). Unbiased for Q^π with the exact critic.

    Args:
        rewards, next_values, terminated, truncated: [B, T].
        gamma: the discount.
        lam: the trace decay λ.
    """
    return _scan(
        "td_lambda",
        ("rewards", "next_values", "terminated", "truncated"),
        (rewards, next_values),
        (terminated, truncated),
        as_number("gamma", gamma, 1.0),
        as_number("lam", lam, 1.0),
    )


def vtrace(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    ratios: ArrayLike,
    *,
    gamma: float,
    lam: float = 1.0,
    max_ratio: float = np.inf,
    max_trace: float = 1.0,
) -> Floats:
    """Return V-trace targets [B, T] for a critic, from steps that another policy sampled.

    v_t = V(s_t) + min(ρ̄, ρ_t) δ_t + γ λ min(c̄, ρ_t) (v_{t+1} - V(s_{t+1}))

    With the exact critic and the default ρ̄ = ∞ its mean is V^π, whatever c̄ is
    (`scorecheck derive v-trace`). IMPALA's `max_ratio=1` has less variance, and is biased towards the
    sampling policy. On-policy it equals `td_lambda`.

    Args:
        rewards, values, next_values, terminated, truncated: [B, T].
        ratios: [B, T], ρ_t = π(a_t | s_t) / π_old(a_t | s_t).
        gamma: the discount.
        lam: the trace decay λ.
        max_ratio: ρ̄.
        max_trace: c̄.
    """
    return _scan(
        "vtrace",
        ("rewards", "values", "next_values", "ratios", "terminated", "truncated"),
        (rewards, values, next_values, ratios),
        (terminated, truncated),
        as_number("gamma", gamma, 1.0),
        as_number("lam", lam, 1.0),
        as_number("max_ratio", max_ratio),
        as_number("max_trace", max_trace),
    )


def _scan(
    kernel: str,
    names: tuple[str, ...],
    numbers: tuple[ArrayLike, ...],
    flags: tuple[Any, ...],
    *settings: float,
) -> Floats:
    """Check the named numbers and flags, flatten them in the memory order of the rewards, and scan them."""
    arrays = as_floats(names, *numbers)
    rewards = arrays[0]
    shape = rewards.shape
    if len(shape) != 2:
        raise wrong_shape("rewards", rewards, "[B, T]")
    row_stride, time_stride = rewards.strides
    time_major = 0 < abs(row_stride) < abs(time_stride) and shape[0] > 1
    order: Any = "F" if time_major else "C"
    flat: list[Any] = []
    for array in arrays:
        if array.shape != shape:
            raise wrong_shape(names[len(flat)], array, f"{shape}, like rewards")
        flat.append(array.ravel(order))
    for value in flags:
        flat.append(as_flags(names[len(flat)], value, shape, "rewards").ravel(order))
    out = np.empty(shape, rewards.dtype, order)
    if size := out.nbytes * (len(arrays) + 1):
        kernels, rows = load("returns"), shape[0]
        arguments = (*flat, *settings, out.ravel(order), rows, time_major)
        kernels.over_rows(getattr(kernels, kernel), arguments, rows, size, kernels.GRAINS[time_major])
    return out
