"""The reverse linear scan x_t = a_t + c_t x_{t+1}, for either memory order.

An estimator supplies `step(inputs, i, last, settings)`, which gives (a, c) at flat index i; `last` says that
the row stops there. Where c is 0, x_{t+1} is ignored, so not even a NaN crosses from one episode to another.
"""

from collections.abc import Callable
from typing import Any

from scorecheck.estimators._arrays import Floats
from scorecheck.estimators._kernels.compiler import inlined, unsigned
from scorecheck.estimators._kernels.vectors import BLOCK, LANES, scan_across, scan_along, stack_block

Step = Callable[[Any, int, bool, Any], tuple[Any, Any]]


@inlined
def scan(
    step: Step, inputs: Any, settings: Any, out: Floats, rows: int, time_major: bool, first: int, last: int
) -> None:
    """Fill rows `first` to `last` of the flat `out`."""
    if time_major:
        _scan_time_major(step, inputs, settings, out, rows, first, last)
    else:
        _scan_batch_major(step, inputs, settings, out, out.size // rows, first, last)


@inlined
def _scan_batch_major(
    step: Step, inputs: Any, settings: Any, out: Floats, horizon: int, first: int, last: int
) -> None:
    """The rows lie end to end, and are scanned as one sequence with c = 0 at each row's last step."""
    terms, decays = stack_block(out), stack_block(out)
    later = out.dtype.type(0)
    stop = last * horizon
    while stop > first * horizon:
        start = max((stop - 1) // BLOCK * BLOCK, first * horizon)
        length = stop - start
        for j in range(length):
            terms[j], decays[j] = step(inputs, unsigned(start + j), False, settings)
        for j in range(horizon - 1 - start % horizon, length, horizon):
            terms[j], decays[j] = step(inputs, unsigned(start + j), True, settings)
        whole = length // LANES * LANES
        for j in range(length - 1, whole - 1, -1):
            later = terms[j] + decays[j] * later if decays[j] != 0 else terms[j]
            out[unsigned(start + j)] = later
        for j in range(whole - LANES, -1, -LANES):
            later = scan_along(terms, decays, j, out, start + j, later)
        stop = start


@inlined
def _scan_time_major(
    step: Step, inputs: Any, settings: Any, out: Floats, rows: int, first: int, last: int
) -> None:
    """Neighbours in memory are different rows, and a row's next step lies `rows` further on."""
    terms, decays = stack_block(out), stack_block(out)
    final = out.size - rows
    for i in range(final + first, final + last):
        out[unsigned(i)] = step(inputs, unsigned(i), True, settings)[0]
    # With every row, all the earlier steps are one run of memory. Otherwise each step is a run.
    run, stride = (final, out.size) if last - first == rows else (last - first, rows)
    for origin in range(final - rows + last - run, -1, -stride):
        for stop in range(origin + run, origin, -BLOCK):
            start = max(stop - BLOCK, origin)
            length = stop - start
            for j in range(length):
                terms[j], decays[j] = step(inputs, unsigned(start + j), False, settings)
            rest = length % LANES if rows >= LANES else length
            for j in range(length - LANES, rest - 1, -LANES):
                scan_across(terms, decays, j, out, start + j, start + j + rows)
            for j in range(rest - 1, -1, -1):
                x = terms[j] + decays[j] * out[unsigned(start + j + rows)]
                out[unsigned(start + j)] = x if decays[j] != 0 else terms[j]
