"""Numba's settings for every kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


class Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


def _compiler(**options: bool) -> Decorator:
    # Full fastmath would assume that padding holds no NaN; "contract" only allows fused multiply-adds.
    jit = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"}, **options)

    def decorate(function: Any) -> Any:
        kernel = jit(function)
        # With nowhere to write, as in a read-only container, each process compiles for itself.
        with suppress(RuntimeError):
            kernel.enable_caching()
        return kernel

    return decorate


compiled = _compiler()
# For kernels that allocate nothing. Counting references to their arrays can cost more than their work.
lean = _compiler(_nrt=False, forceinline=True)
inlined: Decorator = numba.njit(inline="always", error_model="numpy")

# A signed index is checked for wrapping around, which stops a loop from being vectorised.
unsigned: Callable[[int], int] = numba.uint64
