"""The sum of the scores' outer products.

BLAS is tuned for wide matrices, and is left those. A policy with few parameters gives a tall, thin one, which
the kernel here reads once, skipping the padding, and adds up block by block in float64.
"""

import numpy as np
from scipy.linalg import blas

from scorecheck.estimators._arrays import Flags, Floats
from scorecheck.estimators._kernels.compiler import compiled, unsigned
from scorecheck.estimators._kernels.threads import over_rows
from scorecheck.estimators._kernels.vectors import LANES, add_outer_products, copy_lanes

DEPTH = 128
WIDEST = 128


def gram(rows: Floats, mask: Flags | None, episodes: int) -> Floats:
    """Return the upper triangle of rowsᵀ rows / episodes, for the [N, P] rows that `mask` marks."""
    count, width = rows.shape
    if width > WIDEST:
        real = rows if mask is None else rows[mask]
        syrk = blas.get_blas_funcs("syrk", (real,))
        lower = syrk(1 / episodes, real.T, lower=1) if len(real) else np.zeros((width, width)).T
        return np.asarray(lower.T)
    arguments = np.ascontiguousarray(rows), mask, 1 / episodes
    total, *others = over_rows(_gram, arguments, count, rows.nbytes, DEPTH)
    for other in others:
        total += other
    return total


@compiled
def _gram(rows: Floats, mask: Flags | None, scale: float, first: int, last: int) -> Floats:
    width = rows.shape[1]
    padded = (width + LANES - 1) // LANES * LANES
    total = np.zeros((padded, padded))
    # An odd number of vectors to a row spreads a column over the whole cache.
    stride = padded | LANES
    block = np.zeros((min(DEPTH, last - first), stride), rows.dtype)
    row = first
    while row < last:
        count = 0
        while row < last and count < DEPTH:
            if mask is None or mask[row]:
                # Whole vectors run on into the next row, which reaches only the total's own padding.
                if row * width + padded <= rows.size:
                    for j in range(0, padded, LANES):
                        copy_lanes(rows, row * width + j, block, count * stride + j)
                else:
                    for j in range(width):
                        block[count, j] = rows[row, j]
                count += 1
            row += 1
        for left in range(0, padded, LANES):
            for right in range(left, padded, LANES):
                add_outer_products(block, count, total, left, right)
    flat = total.reshape(-1)
    for i in range(width):
        for j in range(width):
            flat[unsigned(i * width + j)] = total[i, j] * scale if j >= i else 0.0
    return flat[: width * width].reshape(width, width)
