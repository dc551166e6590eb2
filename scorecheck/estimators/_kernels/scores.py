"""Sums of scores, and the optimal baseline."""

import numpy as np

from scorecheck.estimators._arrays import Flags, Floats
from scorecheck.estimators._kernels.compiler import compiled, inlined, unsigned
from scorecheck.estimators._kernels.threads import over_rows as over_rows

# Steps of few parameters are added several at a time, in strips about this long, to fill vector registers.
STRIP = 128
# Time-major sums are made this many at a time, so that they stay in the first cache.
BLOCK = 2048


@inlined
def _add_steps(strip: Floats, scores: Floats, start: int, stop: int) -> None:
    while start < stop:
        length = min(strip.size, stop - start)
        for j in range(length):
            strip[j] += scores[unsigned(start + j)]
        start += length


@compiled
def sum_over_time(scores: Floats, mask: Flags | None, out: Floats, first: int, last: int) -> None:
    """Sum contiguous [B, T, P] scores over their real steps into [B, P]."""
    _, horizon, width = scores.shape
    flat = scores.reshape(-1)
    steps = 1
    while 2 * steps * width <= STRIP and 4 * steps <= horizon:
        steps *= 2
    strip = np.empty(steps * width, scores.dtype)
    for row in range(first, last):
        for j in range(strip.size):
            strip[j] = 0
        origin, start = row * horizon * width, 0
        if mask is not None:
            for t in range(horizon):
                if not mask[row, t]:
                    _add_steps(strip, flat, origin + start * width, origin + t * width)
                    start = t + 1
        _add_steps(strip, flat, origin + start * width, origin + horizon * width)
        half = strip.size // 2
        while half >= width > 0:
            for j in range(half):
                strip[j] += strip[unsigned(half + j)]
            half //= 2
        for j in range(width):
            out[row, j] = strip[j]


@compiled
def sum_time_major(scores: Floats, out: Floats, first: int, last: int) -> None:
    """Sum contiguous [T, N] scores over time into [N]."""
    flat, width = scores.reshape(-1), out.size
    for start in range(first, last, BLOCK):
        block = out[start : min(start + BLOCK, last)]
        for j in range(block.size):
            block[j] = 0
        for t in range(len(scores)):
            _add_steps(block, flat, t * width + start, t * width + start + block.size)


@compiled
def optimal_baseline_gradient(scores: Floats, signal: Floats, baselines: Floats | None) -> Floats:
    """Return (1 / B) Σ_i Σ_t s_itj (signal_it - b_itj), with b_itj fitted on the other rows' step t.

    Taking a row's own term off a total would leave only round-off where that row dominates. So the
    heaviest row of each column is kept out of the totals, and added back for every row but itself.
    If given, `baselines` [B, P] is left holding the last step's.
    """
    rows, horizon, width = scores.shape
    top, top_signal, top_row = np.empty(width), np.empty(width), np.empty(width, np.int64)
    weight, weighted, total = np.empty(width), np.empty(width), np.zeros(width)
    for t in range(horizon):
        for j in range(width):
            top[j] = top_signal[j] = weight[j] = weighted[j] = 0.0
            top_row[j] = -1
        for i in range(rows):
            value = np.float64(signal[i, t])
            for j in range(width):
                square = np.float64(scores[i, t, j]) * np.float64(scores[i, t, j])
                old, old_signal, old_row = top[j], top_signal[j], top_row[j]
                heavier = square > old
                lighter = old if heavier else square
                weight[j] += lighter
                weighted[j] += lighter * (old_signal if heavier else value)
                top[j] = square if heavier else old
                top_signal[j] = value if heavier else old_signal
                top_row[j] = i if heavier else old_row
        for i in range(rows):
            value = np.float64(signal[i, t])
            for j in range(width):
                score = np.float64(scores[i, t, j])
                square = score * score
                swapped, swapped_sum = top[j] - square, top[j] * top_signal[j] - square * value
                others = weight[j] + (0.0 if top_row[j] == i else swapped)
                others_sum = weighted[j] + (0.0 if top_row[j] == i else swapped_sum)
                baseline = others_sum / others if others > 0 else 0.0
                total[j] += score * (value - baseline)
                if baselines is not None:
                    baselines[i, j] = baseline
    gradient = np.empty(width, scores.dtype)
    for j in range(width):
        gradient[j] = total[j] / rows
    return gradient
