"""The least-norm solution of F d = g from products alone, for a positive semi-definite F."""

from collections.abc import Callable

import numpy as np

from scorecheck.estimators._arrays import ROUND_OFF, Floats

# Lanczos keeps every vector, and may hold this many numbers.
_LARGEST_BASIS = 1 << 26


def solve_from_products(fisher: Callable[[Floats], Floats], gradient: Floats, damping: float) -> Floats:
    """Return (F + damping I)⁺ g in float64."""

    def product(vector: Floats) -> Floats:
        return fisher(vector.astype(gradient.dtype)) + damping * vector

    target = gradient.astype(np.float64)
    length = float(np.linalg.norm(target))
    if not 0 < length < np.inf:
        return target * np.nan if length else target
    # A product's round-off depends on how it is computed, so it is measured: noise must never be inverted.
    probe = np.random.default_rng(0).normal(size=len(target))
    image = product(probe)
    size = float(np.linalg.norm(image))
    if not 0 < size < np.inf:
        return target * (np.nan if size else 0.0)
    noise = float(np.linalg.norm(product(0.7 * probe) / 0.7 - image)) / size
    if noise > 0.01:
        raise ValueError("fisher's product must be linear in the vector, and the same on every call")
    round_off, norm = max(ROUND_OFF[gradient.dtype], 4 * noise), size / float(np.linalg.norm(probe))
    direction = _conjugate_gradients(product, target / length, round_off, norm)
    if direction is None:
        direction = _lanczos(product, target / length, round_off, norm)
    return direction * length


def _conjugate_gradients(
    product: Callable[[Floats], Floats], target: Floats, round_off: float, norm: float
) -> Floats | None:
    """Solve in constant memory, or give up if part of the unit target lies where F has no curvature."""
    direction, residual, search = np.zeros(len(target)), target.copy(), target.copy()
    squared = 1.0
    for _ in range(4 * len(target) + 20):
        image = product(search)
        curvature = float(search @ image) / float(search @ search)
        norm = max(norm, curvature)
        if not curvature > round_off * norm:
            break
        rate = squared / float(search @ image)
        direction += rate * search
        residual -= rate * image
        squared, before = float(residual @ residual), squared
        if squared**0.5 <= 4 * round_off:
            return direction
        search = residual + squared / before * search
    return None


def _lanczos(product: Callable[[Floats], Floats], target: Floats, round_off: float, norm: float) -> Floats:
    """Project F on the space that its powers reach from the target, and take the pseudo-inverse there."""
    size = len(target)
    basis, diagonal, beside = target[None].copy(), [], []
    for count in range(1, size + 1):
        image = product(basis[count - 1])
        diagonal.append(float(basis[count - 1] @ image))
        norm = max(norm, abs(diagonal[-1]))
        for _ in range(2):
            image = image - (basis[:count] @ image) @ basis[:count]
        beside.append(float(np.linalg.norm(image)))
        if count == size or beside[-1] <= round_off * norm:
            break
        if count == len(basis):
            if 2 * basis.size > _LARGEST_BASIS:
                raise ValueError(f"fisher is too ill-conditioned to solve from {count} vectors; add damping")
            basis = np.pad(basis, [(0, min(count, size - count)), (0, 0)])
        basis[count] = image / beside[-1]
    curvatures, axes = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[:-1], -1))
    norm = max(norm, curvatures[-1])
    if curvatures[0] < -(round_off**0.5) * norm:
        raise ValueError("fisher must be positive semi-definite")
    kept = curvatures > round_off * norm
    direction: Floats = axes[:, kept] @ (axes[0, kept] / curvatures[kept]) @ basis[: len(diagonal)]
    return direction
