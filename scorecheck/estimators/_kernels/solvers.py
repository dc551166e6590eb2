"""The least-norm solution of F d = g, for a positive semi-definite F that may be singular."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import LinearOperator, lsmr

from scorecheck.estimators._arrays import FLOAT32, FLOAT64, Floats
from scorecheck.estimators._kernels.compiler import compiled

# The relative error of a sum of products in each type, with room to spare.
ROUND_OFF = {dtype: 16 * float(np.finfo(dtype).eps) for dtype in (FLOAT32, FLOAT64)}


def gram(rows: Floats, episodes: int) -> Floats:
    """Return the upper triangle of rowsᵀ rows / episodes, with zeros below it."""
    if not rows.size:
        return np.zeros((rows.shape[1],) * 2, rows.dtype)
    syrk = blas.ssyrk if rows.dtype == FLOAT32 else blas.dsyrk
    upper: Floats = syrk(1 / episodes, rows, trans=1) if rows.flags.fnc else syrk(1 / episodes, rows.T)
    return upper


def check_semidefinite(fisher: Floats) -> None:
    """Refuse a matrix that is asymmetric or has a negative eigenvalue, beyond round-off."""
    slack = ROUND_OFF[fisher.dtype] ** 0.5 * float(np.abs(fisher).max(initial=0))
    if not np.isfinite(slack):
        raise ValueError("fisher must be finite")
    if slack and (
        np.abs(fisher - fisher.T).max() > slack or lapack.dpotrf(fisher + slack * np.eye(len(fisher)))[1]
    ):
        raise ValueError("fisher must be symmetric and positive semi-definite")


@compiled
def _equilibrate(fisher: Floats, damping: float, round_off: float) -> tuple[Floats, Floats]:
    """Return the damped upper triangle scaled to a unit diagonal, and the scales that undo that.

    The rank then does not depend on the parameters' units. A parameter whose scores are mere round-off
    beside another's is given a zero row.
    """
    size = len(fisher)
    scales, inverse = np.empty(size), np.empty(size)
    for j in range(size):
        scales[j] = np.sqrt(max(fisher[j, j], 0.0) + damping)
    floor = round_off * scales.max()
    for j in range(size):
        inverse[j] = 1 / scales[j] if scales[j] > floor else 0.0
    scaled = np.zeros((size, size)).T
    for j in range(size):
        for i in range(j):
            scaled[i, j] = fisher[i, j] * inverse[i] * inverse[j]
        scaled[j, j] = 1.0 if inverse[j] else 0.0
    return scaled, scales


@compiled
def _unscale(
    factor: Floats, pivots: Floats, rank: int, scales: Floats, gradient: Floats
) -> tuple[Floats, Floats]:
    """Return U with F = UᵀU, and g as a column, both in pivoted order."""
    upper, column = np.zeros((len(scales), rank)).T, np.empty((1, len(scales))).T
    for j in range(len(scales)):
        column[j, 0] = gradient[pivots[j] - 1]
        for i in range(min(j + 1, rank)):
            upper[i, j] = factor[i, j] * scales[pivots[j] - 1]
    return upper, column


@compiled
def _unpivot(column: Floats, pivots: Floats) -> Floats:
    direction = np.empty(len(pivots))
    for j in range(len(pivots)):
        direction[pivots[j] - 1] = column[j, 0]
    return direction


@compiled
def _is_finite(fisher: Floats, gradient: Floats) -> bool:
    total = 0.0
    for j in range(len(gradient)):
        total += np.float64(fisher[j, j]) + np.float64(gradient[j])
    return bool(np.isfinite(total))


def solve_from_matrix(fisher: Floats, gradient: Floats, damping: float) -> Floats:
    """Solve by a pivoted Cholesky factorisation of F's upper triangle, far cheaper than eigenvectors."""
    size, round_off = len(gradient), ROUND_OFF[gradient.dtype]
    if not size or not _is_finite(fisher, gradient):
        return np.full(size, np.nan)
    scaled, scales = _equilibrate(fisher, damping, round_off)
    factor, pivots, rank, _ = lapack.dpstrf(scaled, size * round_off, 0, 1)
    if rank == 0:
        return np.zeros(size)
    upper, column = _unscale(factor, pivots, rank, scales, gradient)
    if rank == size:
        column = lapack.dpotrs(upper, column)[0]
    else:
        # U = [R 0] Z for an orthogonal Z, so F⁺ = Zᵀ [(RᵀR)⁻¹ 0; 0 0] Z.
        reflectors, taus, _ = lapack.dtzrzf(upper, 32 * rank, 1)
        column = lapack.dormrz(reflectors, taus, column, "L", "N")[0]
        column[:rank] = lapack.dpotrs(reflectors[:, :rank], column[:rank])[0]
        column[rank:] = 0
        column = lapack.dormrz(reflectors, taus, column, "L", "T")[0]
    return _unpivot(column, pivots)


def solve_from_products(fisher: Callable[[Floats], Floats], gradient: Floats, damping: float) -> Floats:
    """Solve by conjugate gradients, which from 0 never leave the range of F as long as g lies in it."""
    size, round_off = len(gradient), ROUND_OFF[gradient.dtype]
    target, limit = gradient.astype(np.float64), 20 * size + 100

    def product(vector: Floats) -> Floats:
        return fisher(vector.astype(gradient.dtype)) + damping * vector

    length = float(np.linalg.norm(target))
    if not 0 < length < np.inf:
        return target * np.nan if length else target
    target /= length
    direction, residual, search = np.zeros(size), target.copy(), target.copy()
    squared, largest = 1.0, 0.0
    for _ in range(limit):
        image = product(search)
        curvature = float(search @ image) / float(search @ search)
        largest = max(largest, curvature)
        if np.isnan(curvature):
            return target * np.nan
        if curvature < -(round_off**0.5) * largest:
            raise ValueError("fisher must be positive semi-definite")
        if curvature <= round_off * largest:
            break
        rate = squared / float(search @ image)
        direction += rate * search
        residual -= rate * image
        squared, before = float(residual @ residual), squared
        if squared**0.5 <= 16 * round_off:
            return direction * length
        search = residual + squared / before * search
    # Part of g lies where F has no curvature. Least squares leaves that part out, in more products.
    operator = LinearOperator((size, size), matvec=product, rmatvec=product, dtype=np.float64)
    direction, stop, *_ = lsmr(operator, target, atol=round_off, btol=round_off, conlim=0, maxiter=limit)
    if stop == 7:
        raise ValueError(f"fisher is too ill-conditioned to solve from {limit} products; add damping")
    return np.asarray(direction * length)
