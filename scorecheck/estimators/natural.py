"""The Fisher matrix and the natural gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scorecheck.estimators._arrays import (
    Flags,
    Floats,
    as_floats,
    as_number,
    check_batch,
    wrong_shape,
)
from scorecheck.estimators._kernels import load
from scorecheck.estimators._krylov import solve_from_products
from scorecheck.estimators.gradients import Baseline, reinforce

Product: TypeAlias = Callable[[Floats], ArrayLike]
_LARGEST = 1e300


def fisher_matrix(grad_log_probs: ArrayLike, mask: ArrayLike | None = None) -> Floats:
    """Return the Fisher matrix [P, P] of the distribution of episodes.

    F = (1 / B) Σ_i Σ_t s_it s_itᵀ, with s_it = ∇ log π(a_t | s_t)

    Unbiased, since the scores of different steps are uncorrelated (`scorecheck derive fisher-over-steps
    fisher-hessian`).

    Args:
        grad_log_probs: [B, T, P], or [B, P] already summed over time.
        mask: [B, T]; without it, scores must be 0 in padding.
    """
    (scores,) = as_floats(("grad_log_probs",), grad_log_probs)
    fisher: Floats = load("gram").gram(*_score_rows(scores, mask))
    fisher += np.triu(fisher, 1).T
    return fisher.astype(scores.dtype, copy=False)


def fisher_vector_product(
    grad_log_probs: ArrayLike, vector: ArrayLike, mask: ArrayLike | None = None
) -> Floats:
    """Return `fisher_matrix` times a vector, without forming it (`scorecheck derive fisher-over-steps`).

    Args:
        grad_log_probs: [B, T, P], or [B, P] already summed over time.
        vector: [P].
        mask: [B, T]; without it, scores must be 0 in padding.
    """
    scores, vector = as_floats(("grad_log_probs", "vector"), grad_log_probs, vector)
    product = _product(*_score_rows(scores, mask))
    if vector.shape != scores.shape[-1:]:
        raise wrong_shape("vector", vector, f"{scores.shape[-1:]}, the last axis of grad_log_probs")
    return product(vector)


def natural_step(
    fisher: ArrayLike | Product, gradient: ArrayLike, *, max_kl: float | None = None, damping: float = 0.0
) -> Floats:
    """Return the direction [P] of steepest ascent when distance is measured by KL.

    d = (F + damping I)⁺ g, scaled if asked so that ½ dᵀ (F + damping I) d = max_kl

    It does not depend on how the policy is parameterised (`scorecheck derive steepest-ascent
    natural-gradient-invariance`), and ½ dᵀ F d is the KL to second order (`scorecheck derive kl-fisher`).
    Where F is singular, as for every softmax, the step has no part along the directions that F ignores.
    A matrix is rescaled first, so the parameters' units do not matter. Products cannot be: there, curvature
    below the round-off of the largest counts as none.

    Args:
        fisher: F, as a symmetric positive semi-definite [P, P] matrix, or a function from v [P] to F v.
        gradient: g [P].
        max_kl: the KL that the step should travel.
        damping: added to F's diagonal.
    """
    if callable(fisher):
        (gradient,) = as_floats(("gradient",), gradient)
    else:
        fisher, gradient = as_floats(("fisher", "gradient"), fisher, gradient)
    if gradient.ndim != 1:
        raise wrong_shape("gradient", gradient, "[P]")
    if callable(fisher):
        return _step(partial(_checked_product, fisher), gradient, max_kl, damping)
    if fisher.shape != gradient.shape * 2:
        raise wrong_shape("fisher", fisher, f"{gradient.shape * 2}, to match gradient")
    load("solvers").check_semidefinite(fisher)
    return _step(fisher.copy(), gradient, max_kl, damping)


def natural_gradient(
    grad_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
    baseline: Baseline = "leave-one-out",
    max_kl: float | None = None,
    damping: float = 0.0,
    matrix_free: bool | None = None,
) -> Floats:
    """Return `natural_step` [P] for the `fisher_matrix` and the `reinforce` gradient of one batch.

    Biased, even in sign on small batches: the inverse of an unbiased matrix is not unbiased, and the two
    estimates share their samples. It tends to F⁺ ∇U as the batch grows (`scorecheck derive steepest-ascent
    fisher-over-steps leave-one-out`).

    Args:
        grad_log_probs, rewards, mask, gamma, baseline: as in `reinforce`.
        max_kl, damping: as in `natural_step`.
        matrix_free: solve from products with F, without forming it. By default it does so when the
            matrix is large, and would take far more memory than the scores.
    """
    scores, rewards = as_floats(("grad_log_probs", "rewards"), grad_log_probs, rewards)
    gradient = reinforce(scores, rewards, mask, gamma=gamma, baseline=baseline)
    rows, real, episodes = _score_rows(scores, mask if scores.ndim == 3 else None)
    if matrix_free is None:
        matrix_free = len(gradient) > max(512, 2 * len(rows))
    fisher = (_product if matrix_free else load("gram").gram)(rows, real, episodes)
    return _step(fisher, gradient, max_kl, damping)


def _score_rows(scores: Floats, mask: ArrayLike | None) -> tuple[Floats, Flags | None, int]:
    """Return every step's score as a row, in any order; which rows are real; and the number of episodes."""
    if scores.ndim not in (2, 3) or not len(scores):
        raise wrong_shape("grad_log_probs", scores, "[B, T, P] or [B, P], with B ≥ 1")
    steps = scores if scores.ndim == 3 else scores[:, None]
    episodes, horizon, width = steps.shape
    real = None if mask is None else check_batch(mask, ("grad_log_probs", scores.shape[:-1]))
    order: Any = "F" if steps.strides[0] < steps.strides[1] else "C"
    rows = steps.reshape((episodes * horizon, width), order=order)
    return rows, None if real is None else real.ravel(order), episodes


def _product(rows: Floats, real: Flags | None, episodes: int) -> Callable[[Floats], Floats]:
    scores = rows if real is None else rows[real]
    return lambda vector: (scores @ vector) @ scores / episodes


def _checked_product(fisher: Product, vector: Floats) -> Floats:
    (product,) = as_floats(("fisher's product",), fisher(vector))
    if product.shape != vector.shape:
        raise wrong_shape("fisher's product", product, vector.shape)
    return product


def _step(fisher: Floats | Product, gradient: Floats, max_kl: float | None, damping: float) -> Floats:
    solve: Any = solve_from_products if callable(fisher) else load("solvers").solve_from_matrix
    direction: Floats = solve(fisher, gradient, as_number("damping", damping, _LARGEST))
    if max_kl is not None:
        # dᵀ F d = gᵀ F⁺ F F⁺ g = gᵀ d.
        radius, curvature = 2 * as_number("max_kl", max_kl, _LARGEST), float(gradient @ direction)
        direction *= np.sqrt(radius / curvature) if curvature > 0 else 0.0
    return direction.astype(gradient.dtype, copy=False)
