"""Sharing a kernel's rows among cores.

Numba's own thread pools either abort when two threads call at once or hang after a fork, and a
ThreadPoolExecutor refuses work once the main thread has ended. A library cannot rule out any of these.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, TypeVar

import numba

Result = TypeVar("Result")

# Below this many bytes for each thread, waking one costs more than it saves.
BYTES_PER_THREAD = 1 << 20


class Share:
    """Some rows of one call, run by whichever thread reaches them first."""

    def __init__(self, kernel: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.pending = [(kernel, arguments)]
        self.running = threading.Lock()
        self.result: Any = None
        self.error: Exception | None = None

    def finish(self) -> None:
        with self.running:
            if self.pending:
                kernel, arguments = self.pending.pop()
                try:
                    self.result = kernel(*arguments)
                except Exception as error:
                    self.error = error


def _work(shares: SimpleQueue[Share]) -> None:
    while True:
        shares.get().finish()


@cache
def _workers() -> SimpleQueue[Share]:
    shares: SimpleQueue[Share] = SimpleQueue()
    for _ in range(numba.config.NUMBA_NUM_THREADS - 1):
        threading.Thread(target=_work, args=(shares,), name="scorecheck", daemon=True).start()
    return shares


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)


def over_rows(
    kernel: Callable[..., Result], arguments: tuple[Any, ...], rows: int, size: int, grain: int = 1
) -> list[Result]:
    """Return `kernel(*arguments, first, last)` for ranges that cover the rows, which hold `size` bytes.

    Each range starts at a multiple of `grain`.
    """
    if size < 2 * BYTES_PER_THREAD or rows < 2 * grain:
        return [kernel(*arguments, 0, rows)]
    grains = rows // grain
    count = min(numba.config.NUMBA_NUM_THREADS, grains, size // BYTES_PER_THREAD)
    bounds = [grains * k // count * grain for k in range(count)]
    shares = [Share(kernel, (*arguments, first, last)) for first, last in pairwise([*bounds, rows])]
    for share in reversed(shares[1:]):
        _workers().put(share)
    # The caller takes any share that no worker has begun, so a busy machine never makes it wait in line.
    for share in shares:
        share.finish()
    for share in shares:
        if share.error:
            raise share.error
    return [share.result for share in shares]
