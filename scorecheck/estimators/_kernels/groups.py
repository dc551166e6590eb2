"""Statistics within groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorecheck.estimators._arrays import Floats
from scorecheck.estimators._kernels.compiler import compiled, unsigned

LEAVE_ONE_OUT, CENTRED, STANDARDISED = range(3)
_COUNT, _ORIGIN, _MEAN, _SCALE = range(4)


@compiled
def are_indices(group: NDArray[Any]) -> bool:
    """Say whether integer labels are small enough to index a table about as long as the batch."""
    lowest = highest = 0
    for i in range(group.size):
        lowest, highest = min(lowest, np.int64(group[i])), max(highest, np.int64(group[i]))  # type: ignore[assignment]
    return lowest >= 0 and highest <= group.size


@compiled
def advantages(rewards: Floats, group: NDArray[Any] | None, size: int, kind: int, epsilon: float) -> Floats:
    """Centre and scale flat rewards within the groups that `group` indexes, or else within runs of `size`."""
    out = np.empty_like(rewards)
    if rewards.size == 0:
        return out
    table = np.zeros((rewards.size // size if group is None else np.int64(group.max()) + 1, 4))
    for i in range(rewards.size):
        g = unsigned(i) // unsigned(size) if group is None else unsigned(group[i])
        # Measuring from a member of the group makes tied rewards cancel exactly.
        if table[g, _COUNT] == 0:
            table[g, _ORIGIN] = rewards[i]
        offset = rewards[i] - table[g, _ORIGIN]
        table[g, _COUNT] += 1
        table[g, _MEAN] += offset
        table[g, _SCALE] += offset * offset
    for g in range(len(table)):
        count, total, squares = table[g, _COUNT], table[g, _MEAN], table[g, _SCALE]
        table[g, _MEAN] = total / count
        table[g, _SCALE] = 1.0
        if kind == LEAVE_ONE_OUT and count == 1:
            table[g, _ORIGIN] = 0.0
        elif kind == LEAVE_ONE_OUT:
            table[g, _SCALE] = count / (count - 1)
        elif kind == STANDARDISED and squares > 0:
            table[g, _SCALE] = 1 / (np.sqrt((squares - total * table[g, _MEAN]) / (count - 1)) + epsilon)
    for i in range(rewards.size):
        g = unsigned(i) // unsigned(size) if group is None else unsigned(group[i])
        out[i] = (rewards[i] - table[g, _ORIGIN] - table[g, _MEAN]) * table[g, _SCALE]
    return out
