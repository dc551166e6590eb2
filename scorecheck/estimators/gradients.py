"""Likelihood-ratio gradients of the expected discounted return, and their baselines.

Rows are independent episodes. `mask` [B, T] marks their real steps; without it, `rewards` and
`grad_log_probs` must be 0 in padding. A `baseline` is one of:

- `"leave-one-out"`: the mean of the other episodes (`scorecheck derive leave-one-out`);
- `"optimal"`: for each parameter, the constant of least variance, fitted on the other episodes
  (`scorecheck derive optimal-baseline`);
- a number, or one number for each parameter (`scorecheck derive constant-baseline`);
- `None`.

Every choice is unbiased. Where there is nothing to fit a baseline on, as in a batch of one, it is 0.
"""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scorecheck.estimators._arrays import (
    Flags,
    Floats,
    as_floats,
    as_number,
    check_batch,
    discounts,
    episode_returns,
    without_padding,
    wrong_shape,
)
from scorecheck.estimators._kernels import load
from scorecheck.estimators.groups import leave_one_out

Baseline: TypeAlias = Literal["leave-one-out", "optimal"] | ArrayLike | None


def reinforce(
    grad_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
    baseline: Baseline = "leave-one-out",
) -> Floats:
    """Return the likelihood-ratio gradient [P].

    g = (1 / B) Σ_i s_i (R_i - b_i), with s_i = Σ_t ∇ log π(a_t | s_t) and R_i = Σ_t γ^t r_t

    Unbiased (`scorecheck derive likelihood-ratio-gradient dynamics-drop-out unbiased-estimate`).

    Args:
        grad_log_probs: [B, T, P], or [B, P] already summed over time.
        rewards: [B, T], or [B] already summed over time.
        mask: [B, T].
        gamma: the discount.
        baseline: "leave-one-out", "optimal", a constant of shape [] or [P], or None.
    """
    scores, returns = _episodes(grad_log_probs, rewards, mask, gamma)
    return baselined_mean(scores, returns, baseline)


def optimal_baseline(
    grad_log_probs: ArrayLike, rewards: ArrayLike, mask: ArrayLike | None = None, *, gamma: float = 1.0
) -> Floats:
    """Return the baselines [B, P] that `reinforce` subtracts with `baseline="optimal"`.

    b_ij = Σ_{k≠i} s_kj² R_k / Σ_{k≠i} s_kj²

    This estimates the constant of least variance (`scorecheck derive optimal-baseline`). Episode i is left
    out of its own baseline, because a fit on the whole batch would bias the gradient.

    Args:
        grad_log_probs: [B, T, P], or [B, P] already summed over time.
        rewards: [B, T], or [B] already summed over time.
        mask: [B, T].
        gamma: the discount.
    """
    scores, returns = _episodes(grad_log_probs, rewards, mask, gamma)
    baselines = np.empty(scores.shape, scores.dtype)
    _optimal(scores[:, None], returns[:, None], baselines)
    return baselines


def reward_to_go_gradient(
    grad_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
    baseline: Baseline = "leave-one-out",
    values: ArrayLike | None = None,
) -> Floats:
    """Return the gradient [P] that credits each action with the rewards from then on.

    g = (1 / B) Σ_i Σ_t γ^t ∇ log π(a_t | s_t) (Σ_{k≥t} γ^(k-t) r_k - V(s_t) - b_t)

    Unbiased (`scorecheck derive reward-to-go discounted-gradient`), with any critic V that was not fitted on
    this batch (`scorecheck derive state-baseline`). A fitted b_t comes from the other episodes that reach t
    (`scorecheck derive step-baseline`).

    Args:
        grad_log_probs: [B, T, P].
        rewards: [B, T].
        mask: [B, T].
        gamma: the discount.
        baseline: "leave-one-out", "optimal", a constant of shape [] or [P], or None.
        values: [B, T], the critic V; 0 if not given.
    """
    scores, earned, powers, real = _steps(grad_log_probs, rewards, mask, gamma)
    to_go = np.cumsum(earned[:, ::-1], axis=1)[:, ::-1]
    if values is not None:
        (critic,) = as_floats(("values",), values)
        if critic.shape != earned.shape:
            raise wrong_shape("values", critic, earned.shape)
        to_go -= powers * without_padding(critic, real)
    return _baselined_steps(scores, to_go, powers, real, baseline)


def gpomdp(
    grad_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
    baseline: Baseline = "leave-one-out",
) -> Floats:
    """Return the gradient [P] that credits each reward to the actions up to then.

    g = (1 / B) Σ_i Σ_t γ^t (Σ_{k≤t} ∇ log π(a_k | s_k)) (r_t - b_t)

    Unbiased (`scorecheck derive reward-to-go discounted-gradient`). With no baseline it equals
    `reward_to_go_gradient`. A fitted b_t comes from the other episodes' rewards at t
    (`scorecheck derive step-baseline`).

    Args:
        grad_log_probs: [B, T, P].
        rewards: [B, T].
        mask: [B, T].
        gamma: the discount.
        baseline: "leave-one-out", "optimal", a constant of shape [] or [P], or None.
    """
    scores, earned, powers, _ = _steps(grad_log_probs, rewards, mask, gamma)
    # An episode that has ended earns 0 and still pays the baseline. Sparing it would make the baseline
    # depend on the actions that ended it.
    return _baselined_steps(np.cumsum(scores, axis=1), earned, powers, None, baseline)


def episode_scores(grad_log_probs: Floats, mask: Flags | None) -> Floats:
    """Return Σ_t ∇ log π(a_t | s_t) for each row of [B, T, P] scores. [B, P] scores are such sums already."""
    if grad_log_probs.ndim == 2:
        return np.ascontiguousarray(grad_log_probs)
    rows, horizon, width = grad_log_probs.shape
    if mask is None and horizon == 1:
        return np.ascontiguousarray(grad_log_probs[:, 0])
    kernels = load("scores")
    sums = np.empty((rows, width), grad_log_probs.dtype)
    if mask is None and not grad_log_probs.flags.c_contiguous:
        # Two other memory orders are summed without a copy.
        if grad_log_probs.flags.f_contiguous:
            return np.ascontiguousarray(episode_scores(grad_log_probs.T, None).T)
        if (time_major := grad_log_probs.swapaxes(0, 1)).flags.c_contiguous:
            arguments = (time_major.reshape(horizon, sums.size), sums.reshape(-1))
            kernels.over_rows(kernels.sum_time_major, arguments, sums.size, time_major.nbytes)
            return sums
    scores = np.ascontiguousarray(grad_log_probs)
    kernels.over_rows(kernels.sum_over_time, (scores, mask, sums), rows, scores.nbytes)
    return sums


def baselined_mean(scores: Floats, returns: Floats, baseline: Baseline) -> Floats:
    """Return (1 / B) Σ_i s_i (R_i - b_i) for scores [B, P] and returns [B]."""
    gradient: Floats
    if not isinstance(baseline, str):
        gradient = returns @ scores
        if baseline is not None:
            gradient -= _constant(baseline, scores) * scores.sum(axis=0)
    elif _is_optimal(baseline):
        return _optimal(scores[:, None], returns[:, None])
    else:
        kernels = load("groups")
        gradient = kernels.advantages(returns, None, len(returns), kernels.LEAVE_ONE_OUT, 0.0).dot(scores)
    gradient /= len(scores)
    return gradient


def _baselined_steps(
    scores: Floats, signal: Floats, powers: Floats, real: Flags | None, baseline: Baseline
) -> Floats:
    """Return (1 / B) Σ_i Σ_t s_it (signal_it - γ^t b_it), with b_it fitted among the real steps at t."""
    rows, horizon, _ = scores.shape
    gradient: Floats
    if not isinstance(baseline, str):
        gradient = np.tensordot(signal, scores)
        if baseline is not None:
            gradient -= _constant(baseline, scores) * (powers @ scores.sum(axis=0))
    elif _is_optimal(baseline):
        # Padding has a score of 0, and so no weight in the fit.
        return _optimal(scores, signal)
    elif real is None:
        gradient = np.tensordot(leave_one_out(signal.T).T, scores)
    else:
        times = np.where(real, np.arange(horizon, dtype=np.int32), horizon)
        gradient = np.tensordot(leave_one_out(signal.ravel(), times.ravel()).reshape(signal.shape), scores)
    gradient /= rows
    return gradient


def _optimal(scores: Floats, signal: Floats, baselines: Floats | None = None) -> Floats:
    gradient: Floats = load("scores").optimal_baseline_gradient(scores, signal, baselines)
    return gradient


def _is_optimal(baseline: str) -> bool:
    if baseline not in ("leave-one-out", "optimal"):
        raise ValueError(f'baseline must be "leave-one-out", "optimal", a constant or None, not {baseline!r}')
    return baseline == "optimal"


def _constant(baseline: ArrayLike, scores: Floats) -> Floats:
    (constant,) = as_floats(("baseline",), baseline)
    if constant.shape not in ((), scores.shape[-1:]):
        raise wrong_shape("baseline", constant, f"() or {scores.shape[-1:]}, one number for each parameter")
    return constant


def _episodes(
    grad_log_probs: ArrayLike, rewards: ArrayLike, mask: ArrayLike | None, gamma: float
) -> tuple[Floats, Floats]:
    """Return each episode's score [B, P] and discounted return [B]."""
    scores, rewards = as_floats(("grad_log_probs", "rewards"), grad_log_probs, rewards)
    real = check_batch(mask, ("grad_log_probs", scores.shape[:-1]), ("rewards", rewards.shape))
    return episode_scores(scores, real), episode_returns(rewards, real, gamma)


def _steps(
    grad_log_probs: ArrayLike, rewards: ArrayLike, mask: ArrayLike | None, gamma: float
) -> tuple[Floats, Floats, Floats, Flags | None]:
    """Return the scores [B, T, P] and γ^t r_t [B, T], both 0 in padding, then γ^t [T] and the mask."""
    scores, rewards = as_floats(("grad_log_probs", "rewards"), grad_log_probs, rewards)
    if scores.ndim != 3 or not len(scores):
        raise wrong_shape("grad_log_probs", scores, "[B, T, P], with B ≥ 1")
    if rewards.shape != scores.shape[:2]:
        raise wrong_shape("rewards", rewards, f"{scores.shape[:2]}, the first two axes of grad_log_probs")
    real = check_batch(mask, ("rewards", rewards.shape))
    powers = discounts(as_number("gamma", gamma, 1.0), rewards.shape[1], rewards.dtype)
    return without_padding(scores, real), powers * without_padding(rewards, real), powers, real
