"""The reverse linear scan x_t = a_t + c_t x_{t+1}, for either memory order.

An estimator supplies `step(inputs, i, last, settings)`, which gives (a, c) at flat index i; `last` says that
the row stops there. Where c is 0, x_{t+1} is not read, so not even a NaN crosses from one episode to another.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

from scorecheck.estimators._arrays import Floats
from scorecheck.estimators._kernels.compiler import inlined, unsigned

Step = Callable[[Any, int, bool, Any], tuple[Any, Any]]

LANES = 8
# So many steps' coefficients stay in the first-level cache between being computed and being scanned.
BLOCK = 1024


@inlined
def scan(
    step: Step, inputs: Any, settings: Any, out: Floats, layout: tuple[int, int, bool], first: int, last: int
) -> None:
    """Fill rows `first` to `last` of the flat `out`, whose layout is (rows, horizon, time-major)."""
    rows, horizon, time_major = layout
    if time_major:
        # Neighbours in memory are different rows, so the compiler vectorises this as it stands.
        carry = np.empty(last - first, out.dtype)
        for j in range(carry.size):
            i = unsigned((horizon - 1) * rows + first + j)
            out[i] = carry[j] = step(inputs, i, True, settings)[0]
        for t in range(horizon - 2, -1, -1):
            for j in range(carry.size):
                i = unsigned(t * rows + first + j)
                a, c = step(inputs, i, False, settings)
                x = a + c * carry[j]
                out[i] = carry[j] = x if c != 0 else a
        return

    # The rows lie end to end, and are scanned as one sequence with c = 0 at each row's last step.
    size = min(BLOCK, (last - first) * horizon + LANES)
    terms, decays = np.empty(size, out.dtype), np.empty(size, out.dtype)
    later = out.dtype.type(0)
    stop = last * horizon
    while stop > first * horizon:
        start = max(stop - BLOCK, first * horizon)
        length = stop - start
        for j in range(length):
            terms[j], decays[j] = step(inputs, unsigned(start + j), False, settings)
        for j in range(horizon - 1 - start % horizon, length, horizon):
            terms[unsigned(j)], decays[unsigned(j)] = step(inputs, unsigned(start + j), True, settings)
        while length % LANES:
            length -= 1
            later = terms[length] + decays[length] * later if decays[length] != 0 else terms[length]
            out[start + length] = later
        for j in range(length - LANES, -1, -LANES):
            later = _scan_lanes(terms, decays, j, later, out, start + j)
        stop = start


def _scan_lanes_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the scan of LANES steps in one vector, and return x at the first of them.

    The maps x -> a + c x compose, so each lane absorbs its neighbour 1, 2, 4, ... lanes later. After
    log₂ LANES rounds every lane depends only on the x that follows the vector. A scalar loop would wait for
    every step.
    """
    terms, decays, index, later, out, out_index = arguments
    vector = ir.VectorType(later.type, LANES)
    lanes = ir.VectorType(ir.IntType(32), LANES)
    zeros, ones = vector([0.0] * LANES), vector([1.0] * LANES)
    alignment = context.get_abi_sizeof(later.type)

    def address(array: Any, offset: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, array).data
        return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())

    def apply(a: Any, c: Any, x: Any) -> Any:
        value = builder.fadd(a, builder.fmul(c, x, flags=["contract"]), flags=["contract"])
        return builder.select(builder.fcmp_unordered("!=", c, zeros), value, a)

    a = builder.load(address(terms, index), align=alignment)
    c = builder.load(address(decays, index), align=alignment)
    distance = 1
    while distance < LANES:
        shift = lanes(list(range(distance, distance + LANES)))
        a = apply(a, c, builder.shuffle_vector(a, zeros, shift))
        c = apply(zeros, c, builder.shuffle_vector(c, ones, shift))
        distance *= 2
    lane_0 = ir.IntType(32)(0)
    following = builder.shuffle_vector(
        builder.insert_element(zeros, later, lane_0), zeros, lanes([0] * LANES)
    )
    x = apply(a, c, following)
    builder.store(x, address(out, out_index), align=alignment)
    return builder.extract_element(x, lane_0)


def _scan_lanes_type(
    _: Any, terms: Any, decays: Any, index: Any, later: Any, out: Any, out_index: Any
) -> Any:
    return out.dtype(terms, decays, types.intp, out.dtype, out, types.intp), _scan_lanes_code


_scan_lanes = intrinsic(_scan_lanes_type)
