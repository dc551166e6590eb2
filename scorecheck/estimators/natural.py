"""The Fisher matrix and the natural gradient."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scorecheck.estimators._arrays import (
    Floats,
    as_floats,
    as_number,
    as_step_scores,
    check_batch,
    without_padding,
    wrong_shape,
)
from scorecheck.estimators._kernels import load
from scorecheck.estimators.gradients import Baseline, reinforce

Product: TypeAlias = Callable[[Floats], ArrayLike]


def fisher_matrix(grad_log_probs: ArrayLike, mask: ArrayLike | None = None) -> Floats:
    """Return the Fisher matrix [P, P] of the distribution of episodes.

    F = (1 / B) Σ_i Σ_t s_it s_itᵀ, with s_it = ∇ log π(a_t | s_t)

    Unbiased, since the scores of different steps are uncorrelated (`scorecheck derive kl-fisher
    fisher-hessian zero-mean-score`).

    Args:
        grad_log_probs: [B, T, P], or [B, P] already summed over time.
        mask: [B, T]; without it, scores must be 0 in padding.
    """
    fisher: Floats = load("solvers").gram(*_score_rows(grad_log_probs, mask))
    return fisher + np.triu(fisher, 1).T


def fisher_vector_product(
    grad_log_probs: ArrayLike, vector: ArrayLike, mask: ArrayLike | None = None
) -> Floats:
    """Return `fisher_matrix` times a vector, without forming the matrix (`scorecheck derive kl-fisher`).

    Args:
        grad_log_probs: [B, T, P], or [B, P] already summed over time.
        vector: [P].
        mask: [B, T]; without it, scores must be 0 in padding.
    """
    scores, vector = as_floats(("grad_log_probs", "vector"), grad_log_probs, vector)
    rows, episodes = _score_rows(scores, mask)
    if vector.shape != rows.shape[1:]:
        raise wrong_shape("vector", vector, rows.shape[1:])
    return _product(rows, episodes, vector)


def natural_step(
    fisher: ArrayLike | Product, gradient: ArrayLike, *, max_kl: float | None = None, damping: float = 0.0
) -> Floats:
    """Return the direction [P] of steepest ascent when distance is measured by KL.

    d = (F + damping I)⁺ g, scaled if asked so that ½ dᵀ (F + damping I) d = max_kl

    It does not depend on how the policy is parameterised (`scorecheck derive steepest-ascent
    natural-gradient-invariance`), and ½ dᵀ F d is the KL to second order (`scorecheck derive kl-fisher`).
    Where F is singular, as for every softmax, the step has no part along the directions that F ignores.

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
    return _step(fisher, gradient, max_kl, damping)


def natural_gradient(
    grad_log_probs: ArrayLike,
    rewards: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
    baseline: Baseline = "leave-one-out",
    max_kl: float | None = None,
    damping: float = 0.0,
    matrix_free: bool = False,
) -> Floats:
    """Return `natural_step` [P] for the `fisher_matrix` and the `reinforce` gradient of one batch.

    Biased, even in sign on small batches: the inverse of an unbiased matrix is not unbiased, and the two
    estimates share their samples. It tends to F⁺ ∇U as the batch grows (`scorecheck derive steepest-ascent`).

    Args:
        grad_log_probs, rewards, mask, gamma, baseline: as in `reinforce`.
        max_kl, damping: as in `natural_step`.
        matrix_free: solve from products with F, in memory that is linear in P.
    """
    scores, rewards = as_floats(("grad_log_probs", "rewards"), grad_log_probs, rewards)
    gradient = reinforce(scores, rewards, mask, gamma=gamma, baseline=baseline)
    rows, episodes = _score_rows(scores, mask if scores.ndim == 3 else None)
    fisher = partial(_product, rows, episodes) if matrix_free else load("solvers").gram(rows, episodes)
    return _step(fisher, gradient, max_kl, damping)


def _score_rows(grad_log_probs: ArrayLike, mask: ArrayLike | None) -> tuple[Floats, int]:
    """Return every step's score as a row, in any order, and the number of episodes."""
    (scores,) = as_floats(("grad_log_probs",), grad_log_probs)
    steps = as_step_scores(scores)
    episodes, horizon, width = steps.shape
    if mask is not None:
        steps = without_padding(steps, check_batch(mask, ("grad_log_probs", scores.shape[:-1])))
    if steps.strides[0] < steps.strides[1]:
        steps = steps.swapaxes(0, 1)
    return steps.reshape(episodes * horizon, width), episodes


def _product(rows: Floats, episodes: int, vector: Floats) -> Floats:
    return (rows @ vector) @ rows / episodes


def _checked_product(fisher: Product, vector: Floats) -> Floats:
    (product,) = as_floats(("fisher's product",), fisher(vector))
    if product.shape != vector.shape:
        raise wrong_shape("fisher's product", product, vector.shape)
    return product


def _step(fisher: Floats | Product, gradient: Floats, max_kl: float | None, damping: float) -> Floats:
    solvers = load("solvers")
    solve = solvers.solve_from_products if callable(fisher) else solvers.solve_from_matrix
    direction: Floats = solve(fisher, gradient, as_number("damping", damping))
    if max_kl is not None:
        # dᵀ F d = gᵀ F⁺ F F⁺ g = gᵀ d.
        radius, curvature = 2 * as_number("max_kl", max_kl), float(gradient @ direction)
        direction *= np.sqrt(radius / curvature) if curvature > 0 else 0.0
    return direction.astype(gradient.dtype, copy=False)
