"""Gradients from values alone."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from scorecheck.estimators._arrays import Floats, as_floats, as_number, wrong_shape


def finite_difference_gradient(
    objective: Callable[[Floats], ArrayLike], params: ArrayLike, *, step: float | None = None
) -> Floats:
    """Return the central-difference gradient of `objective`, in the shape of `params`.

    g_j = (f(θ + Δ e_j) - f(θ - Δ e_j)) / 2Δ

    Biased, by O(Δ²) (`scorecheck derive central-difference`). For an objective that samples, give a large
    step, and have it use the same random numbers on every call.

    Args:
        objective: f, which returns one number. It is called twice for each parameter, on a copy.
        params: θ, of any shape.
        step: Δ. The default balances bias against round-off: ε^(1/3) max(1, |θ_j|), for the float type's ε.
    """
    (centre,) = as_floats(("params",), params)
    if step is not None:
        step = as_number("step", step)

    def value_at(point: Floats) -> float:
        (value,) = as_floats(("the objective's value",), objective(point))
        if value.ndim:
            raise wrong_shape("the objective's value", value, "one number")
        return float(value)

    gradient = np.empty_like(centre)
    for j in np.ndindex(centre.shape):
        delta = np.cbrt(np.finfo(centre.dtype).eps) * max(1, abs(centre[j])) if step is None else step
        above, below = centre.copy(), centre.copy()
        above[j] += delta
        below[j] -= delta
        # The distance that was really travelled, after rounding.
        distance = float(above[j]) - float(below[j])
        if not 0 < distance < np.inf:
            raise ValueError(f"a step of {delta} cannot move params from {centre[j]} in {centre.dtype}")
        gradient[j] = (value_at(above) - value_at(below)) / distance
    return gradient
