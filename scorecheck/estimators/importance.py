"""Estimates for the current policy from episodes that another policy sampled.

`log_probs` are the sampled actions' log-probabilities under the current policy, and `old_log_probs` under
the sampling policy, which must be able to take every action that the current one can. An episode's weight is

    w = Π_t π(a_t | s_t) / π_old(a_t | s_t)

`mask` [B, T] marks real steps. Except in `per_decision_value`, any argument may come without its time axis,
already summed over it. Weights are formed in float64, from logarithms.
"""

from typing import Any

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
from scorecheck.estimators.gradients import Baseline, baselined_mean, episode_scores
from scorecheck.estimators.natural import natural_gradient

Scalar = np.floating[Any]


def importance_weights(
    log_probs: ArrayLike, old_log_probs: ArrayLike, mask: ArrayLike | None = None
) -> Floats:
    """Return each episode's weight w [B] (`scorecheck derive importance-sampling-unbiased`).

    Args:
        log_probs, old_log_probs: [B, T] or [B].
        mask: [B, T].
    """
    batch = _Batch(mask, log_probs=log_probs, old_log_probs=old_log_probs)
    return batch.weights().astype(batch.dtype)


def effective_sample_size(
    log_probs: ArrayLike, old_log_probs: ArrayLike, mask: ArrayLike | None = None
) -> Scalar:
    """Return how many on-policy episodes the weighted batch is roughly worth, from 1 to B.

    ESS = (Σ_i w_i)² / Σ_i w_i²

    It estimates B / (1 + Var w) (`scorecheck derive self-normalised-weights`), and is 0 if every weight is.

    Args:
        log_probs, old_log_probs: [B, T] or [B].
        mask: [B, T].
    """
    batch = _Batch(mask, log_probs=log_probs, old_log_probs=old_log_probs)
    shares = batch.shares()
    return batch.scalar(1 / (shares @ shares) if shares.any() else 0.0)


def importance_sampled_value(
    log_probs: ArrayLike,
    old_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
) -> Scalar:
    """Return the current policy's expected return.

    U = (1 / B) Σ_i w_i R_i, with R_i = Σ_t γ^t r_t

    Unbiased (`scorecheck derive importance-sampling-unbiased`).

    Args:
        log_probs, old_log_probs, rewards: [B, T] or [B].
        mask: [B, T].
        gamma: the discount.
    """
    batch = _Batch(mask, log_probs=log_probs, old_log_probs=old_log_probs, rewards=rewards)
    return batch.scalar(np.mean(batch.weights() * batch.returns(gamma)))


def per_decision_value(
    log_probs: ArrayLike,
    old_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
) -> Scalar:
    """Return the current policy's expected return, weighting each reward by the actions up to then.

    U = (1 / B) Σ_i Σ_t γ^t r_t Π_{k≤t} π(a_k | s_k) / π_old(a_k | s_k)

    Unbiased (`scorecheck derive per-decision-importance-sampling`).

    Args:
        log_probs, old_log_probs, rewards: [B, T].
        mask: [B, T].
        gamma: the discount.
    """
    batch = _Batch(mask, log_probs=log_probs, old_log_probs=old_log_probs, rewards=rewards)
    for name, array in batch.arrays.items():
        if array.ndim != 2:
            raise wrong_shape(name, array, "[B, T]")
    weights = _exponential(np.cumsum(batch.log_ratios(), axis=1), batch.dtype)
    earned = np.einsum("bt,bt->t", weights, batch.steps("rewards")) / len(weights)
    return batch.scalar(earned @ discounts(as_number("gamma", gamma, 1.0), len(earned), earned.dtype))


def self_normalised_value(
    log_probs: ArrayLike,
    old_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
) -> Scalar:
    """Return the current policy's expected return, as a weighted mean of the sampled returns.

    U = Σ_i w_i R_i / Σ_i w_i

    Biased, by O(1 / B): it is a ratio of two unbiased estimates (`scorecheck derive
    self-normalised-weights`). It never leaves the range of the returns, and is 0 if every weight is.

    Args:
        log_probs, old_log_probs, rewards: [B, T] or [B].
        mask: [B, T].
        gamma: the discount.
    """
    batch = _Batch(mask, log_probs=log_probs, old_log_probs=old_log_probs, rewards=rewards)
    return batch.scalar(batch.shares() @ batch.returns(gamma))


def mixture_log_probs(sampler_log_probs: ArrayLike, counts: ArrayLike) -> Floats:
    """Return each episode's log-probability [B] under the mixture of the policies that sampled the batch.

    log q(τ) = log Σ_k (n_k / B) q_k(τ)

    Pass it as `old_log_probs` for mixture importance sampling. `importance_sampled_value` is then unbiased
    if the samplers were fixed beforehand (`scorecheck derive mixture-importance-sampling`), and so is
    `importance_sampled_gradient` with a constant baseline. A fitted baseline needs rows that are
    identically distributed: it is unbiased only if each episode's sampler was drawn at random.

    Args:
        sampler_log_probs: [K, B], every episode's Σ_t log π(a_t | s_t) under every sampler.
        counts: [K], how many episodes each sampler drew, or its probability of drawing one.
    """
    (logs,) = as_floats(("sampler_log_probs",), sampler_log_probs)
    (sizes,) = as_floats(("counts",), counts)
    if logs.ndim != 2:
        raise wrong_shape("sampler_log_probs", logs, "[K, B]")
    if sizes.shape != logs.shape[:1]:
        raise wrong_shape("counts", sizes, logs.shape[:1])
    if not (np.all(sizes >= 0) and 0 < sizes.sum() < np.inf):
        raise ValueError("counts must be finite, none negative and not all 0")
    used = sizes > 0
    terms = logs[used]
    terms += np.log(sizes[used] / sizes.sum())[:, None]
    mixture: Floats = np.logaddexp.reduce(terms, axis=0)
    return mixture


def importance_sampled_gradient(
    grad_log_probs: ArrayLike,
    log_probs: ArrayLike,
    old_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
    baseline: Baseline = None,
) -> Floats:
    """Return the gradient [P] of the current policy's expected return.

    g = (1 / B) Σ_i w_i s_i (R_i - b_i), with s_i = Σ_t ∇ log π(a_t | s_t)

    Unbiased. With no baseline it is the gradient of `importance_sampled_value`, and at the sampling policy
    it equals `reinforce` with the same baseline, sample by sample (`scorecheck derive
    importance-sampling-gradient`).

    Args:
        grad_log_probs: [B, T, P] or [B, P], under the current policy.
        log_probs, old_log_probs, rewards: [B, T] or [B].
        mask: [B, T].
        gamma: the discount.
        baseline: as in `reinforce`; "optimal" is fitted to the weighted scores.
    """
    batch = _Batch(
        mask, log_probs=log_probs, old_log_probs=old_log_probs, rewards=rewards, grad_log_probs=grad_log_probs
    )
    weighted = batch.weights()[:, None] * batch.scores()
    return baselined_mean(weighted, batch.returns(gamma), baseline).astype(batch.dtype)


def generalised_baseline(
    grad_log_probs: ArrayLike,
    log_probs: ArrayLike,
    old_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
) -> Floats:
    """Return the vector b [P] that gives w (R - bᵀs) its least variance, fitted on this batch.

    b = (Σ_i w_i² s_i s_iᵀ)⁺ Σ_i w_i² s_i R_i

    Any fixed b is unbiased (`scorecheck derive generalised-baseline`), but this one is biased on the batch
    that it was fitted on. `generalised_baseline_value` avoids that.

    Args:
        grad_log_probs: [B, T, P] or [B, P], under the current policy.
        log_probs, old_log_probs, rewards: [B, T] or [B].
        mask: [B, T].
        gamma: the discount.
    """
    batch = _Batch(
        mask, log_probs=log_probs, old_log_probs=old_log_probs, rewards=rewards, grad_log_probs=grad_log_probs
    )
    scores, shares = batch.scores(), batch.shares()
    # Directions that hold only the round-off of the scores' own type count as empty.
    cutoff = 10 * scores.shape[1] ** 0.5 * max(float(np.finfo(batch.dtype).eps), 1e-14)
    fitted = np.linalg.lstsq(shares[:, None] * scores, shares * batch.returns(gamma), rcond=cutoff)[0]
    return fitted.astype(batch.dtype)


def generalised_baseline_value(
    grad_log_probs: ArrayLike,
    log_probs: ArrayLike,
    old_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
    folds: int = 10,
) -> Scalar:
    """Return the current policy's expected return, with the score as a control variate.

    U = (1 / B) Σ_i w_i (R_i - b_iᵀ s_i)

    Unbiased (`scorecheck derive generalised-baseline`), because b_i is fitted on the folds that do not hold
    episode i. The fit tends to `generalised_baseline` as B grows. It has an intercept and is shrunk towards
    0, or it would extrapolate wildly to rare episodes. Even so it needs B well above P to remove variance.

    Args:
        grad_log_probs: [B, T, P] or [B, P], under the current policy.
        log_probs, old_log_probs, rewards: [B, T] or [B].
        mask: [B, T].
        gamma: the discount.
        folds: episode i is in fold i mod `folds`; from B upwards, each episode is its own fold.
    """
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise ValueError(f"folds must be an integer of at least 2, not {folds!r}")
    batch = _Batch(
        mask, log_probs=log_probs, old_log_probs=old_log_probs, rewards=rewards, grad_log_probs=grad_log_probs
    )
    scores, returns, weights = batch.scores(), batch.returns(gamma), batch.weights()
    total = 0.0
    for fold in range(min(folds, len(returns))):
        held = slice(fold, None, folds)
        fitted = _shrunken_fit(*(np.delete(array, held, axis=0) for array in (scores, returns, weights)))
        total += float(weights[held] @ (returns[held] - scores[held] @ fitted))
    return batch.scalar(total / len(returns))


def _shrunken_fit(scores: Floats, returns: Floats, weights: Floats) -> Floats:
    """Regress w R on w s, with an intercept and a ridge worth P episodes. The arguments are overwritten."""
    rows, width = scores.shape
    if rows < 2 or not weights.any():
        return np.zeros(width)
    weights /= weights.max()
    returns *= weights
    scores *= weights[:, None]
    sizes = np.sqrt(np.einsum("bp,bp->p", scores, scores) / rows)
    sizes[sizes == 0] = 1
    scores -= scores.mean(axis=0)
    scores /= sizes
    targets = (returns - returns.mean()).astype(scores.dtype)
    return np.asarray(natural_gradient(scores, targets, baseline=None, damping=width / rows) / sizes)


def _exponential(log_weights: Floats, dtype: np.dtype[Any]) -> Floats:
    if (largest := log_weights.max(initial=-np.inf)) > np.log(np.finfo(dtype).max):
        raise ValueError(
            f"log_probs exceed old_log_probs by {largest:.0f} over one episode, a weight too large for "
            f"{dtype}; self_normalised_value and effective_sample_size need only relative weights"
        )
    return np.exp(log_weights)


class _Batch:
    """The checked arguments of one call, and each episode's totals in float64."""

    def __init__(self, mask: ArrayLike | None, **arguments: ArrayLike) -> None:
        self.arrays = dict(zip(arguments, as_floats(tuple(arguments), *arguments.values()), strict=True))
        self.dtype = self.arrays["log_probs"].dtype
        shapes = (
            (name, array.shape[:-1] if name == "grad_log_probs" else array.shape)
            for name, array in self.arrays.items()
        )
        self.mask: Flags | None = check_batch(mask, *shapes)

    def steps(self, name: str) -> Floats:
        array = self.arrays[name]
        return without_padding(array, self.mask) if array.ndim == 2 else array[:, None]

    def log_ratios(self) -> Floats:
        """Return [B, T] log-ratios, or their [B, 1] sums if either side came summed."""
        new, old = self.arrays["log_probs"], self.arrays["old_log_probs"]
        if new.ndim == old.ndim == 2:
            ratios = new.astype(np.float64)
            with np.errstate(invalid="ignore", over="ignore"):
                ratios -= old
            return without_padding(ratios, self.mask)
        new, old = (self.steps(name).sum(axis=1, dtype=np.float64) for name in ("log_probs", "old_log_probs"))
        return np.asarray(new - old)[:, None]

    def weights(self) -> Floats:
        return _exponential(self.log_ratios().sum(axis=1), self.dtype)

    def shares(self) -> Floats:
        """Return the weights divided by their sum, which stays in range at any horizon."""
        logs = self.log_ratios().sum(axis=1)
        if logs.max() == -np.inf:
            return np.zeros(len(logs))
        relative = np.exp(logs - logs.max())
        return np.asarray(relative / relative.sum(), np.float64)

    def returns(self, gamma: float) -> Floats:
        return episode_returns(self.arrays["rewards"], self.mask, gamma).astype(np.float64)

    def scores(self) -> Floats:
        return episode_scores(self.arrays["grad_log_probs"], self.mask)

    def scalar(self, value: Any) -> Scalar:
        return self.dtype.type(value)
