"""The least-norm solution of F d = g, for a positive semi-definite F that may be singular."""

import numpy as np
from scipy.linalg import lapack

from scorecheck.estimators._arrays import FLOAT64, ROUND_OFF, Floats
from scorecheck.estimators._kernels.compiler import compiled, lean, unsigned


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
def _equilibrate(fisher: Floats, damping: float, round_off: float) -> Floats:
    """Damp F and scale it to a unit diagonal, in place, and return the scales that undo that.

    The rank then does not depend on the parameters' units. A parameter whose scores are mere round-off
    beside another's is given a zero row.
    """
    size = len(fisher)
    scales, inverse, largest = np.empty(size), np.empty(size), 0.0
    for j in range(size):
        scales[j] = np.sqrt((0.0 if fisher[j, j] < 0 else fisher[j, j]) + damping)
        largest = max(largest, scales[j])
    for j in range(size):
        inverse[j] = 1 / scales[j] if scales[j] > round_off * largest else 0.0
    for i in range(size):
        for j in range(size):
            fisher[i, j] *= inverse[i] * inverse[j]
        fisher[i, i] = 1.0 if inverse[i] else 0.0
    return scales


@compiled
def _solve_factored(upper: Floats, pivots: Floats, rank: int, scales: Floats, gradient: Floats) -> Floats:
    """Return (UᵀU)⁺ g, where U is the first `rank` rows of a pivoted factor, once that is unscaled.

    Reflections from the right clear the columns beyond the rank, U = [R 0] Z, and then the pseudo-inverse is
    Zᵀ [(RᵀR)⁻¹ 0; 0 0] Z.
    """
    size = len(gradient)
    x, pivoted, leads = np.empty(size), np.empty(size), np.empty(rank)
    for j in range(size):
        x[j], pivoted[j] = gradient[pivots[j] - 1], scales[pivots[j] - 1]
        if not np.isfinite(x[j] + pivoted[j]):
            return np.full(size, np.nan, gradient.dtype)
    for i in range(rank):
        for j in range(unsigned(i), unsigned(size)):
            upper[i, j] *= pivoted[j]
    reflections = rank if rank < size else 0
    for k in range(reflections - 1, -1, -1):
        leads[k] = _make_reflection(upper[k], k, rank)
        for i in range(k):
            _reflect(upper[i], upper[k], leads[k], k, rank)
        _reflect(x, upper[k], leads[k], k, rank)
    for i in range(rank):
        x[i] = solved = x[i] / upper[i, i]
        for j in range(unsigned(i + 1), unsigned(rank)):
            x[j] -= solved * upper[i, j]
    for i in range(rank - 1, -1, -1):
        x[i] = (x[i] - _dot(upper[i], x, i + 1, rank)) / upper[i, i]
    for i in range(rank, size):
        x[i] = 0.0
    for k in range(reflections):
        _reflect(x, upper[k], leads[k], k, rank)
    direction = np.empty(size, gradient.dtype)
    for j in range(size):
        direction[pivots[j] - 1] = x[j]
    return direction


@lean
def _dot(x: Floats, y: Floats, start: int, stop: int) -> float:
    total = 0.0
    for j in range(unsigned(start), unsigned(stop)):
        total += x[j] * y[j]
    return total


@lean
def _make_reflection(row: Floats, k: int, rank: int) -> float:
    """Find the I - v vᵀ that moves row[rank:] into row[k]. Return v_k, and leave v's tail in the row's."""
    norm = np.sqrt(row[k] ** 2 + _dot(row, row, rank, len(row)))
    unit = 1 / np.sqrt(norm * (norm + row[k]))
    lead: float = (row[k] + norm) * unit
    row[k] = -norm
    for j in range(rank, len(row)):
        row[j] *= unit
    return lead


@lean
def _reflect(x: Floats, tail: Floats, lead: float, k: int, rank: int) -> None:
    along = lead * x[k] + _dot(tail, x, rank, len(x))
    x[k] -= along * lead
    for j in range(unsigned(rank), unsigned(len(x))):
        x[j] -= along * tail[j]


def solve_from_matrix(fisher: Floats, gradient: Floats, damping: float) -> Floats:
    """Solve from the upper triangle of F, which may be overwritten, by pivoted Cholesky."""
    size, round_off = len(gradient), ROUND_OFF[gradient.dtype]
    if not size:
        return gradient.copy()
    # A large float32 matrix is factored as it is, which spares a copy of twice its size.
    fisher = np.ascontiguousarray(fisher, FLOAT64 if size <= 512 else None)
    factorise = lapack.dpstrf if fisher.dtype == FLOAT64 else lapack.spstrf
    scales = _equilibrate(fisher, damping, round_off)
    lower, pivots, rank, _ = factorise(fisher.T, size**0.5 * round_off, 1, 1)
    return _solve_factored(lower.T, pivots, rank, scales, gradient)
