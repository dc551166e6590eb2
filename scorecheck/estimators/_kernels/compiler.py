"""Numba's settings for every kernel."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


class Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


# Fused multiply-add is the only liberty taken: full fastmath would assume that padding holds no NaN.
compiled: Decorator = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
inlined: Decorator = numba.njit(inline="always", error_model="numpy")

# A signed index is checked for wrapping around, which stops a loop from being vectorised.
unsigned: Callable[[int], int] = numba.uint64
