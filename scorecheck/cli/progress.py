"""Progress on standard error. A quick run shows none, and does not pay for loading rich."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from scorecheck.cli.formats.entries import one_line, printable
from scorecheck.verify.results import Progress

SECONDS_BEFORE_A_BAR = 1.0
SECONDS_BETWEEN_LOG_LINES = 10.0


class _Watcher(threading.Thread):
    """Shows the latest state on its own clock, so that a long silent stretch still looks alive."""

    def __init__(self, doing: str) -> None:
        super().__init__(daemon=True)
        self.state = (doing, 0, 0)
        self.finished = threading.Event()
        self.stream = sys.stderr

    def update(self, doing: str, done: int, total: int) -> None:
        self.state = (one_line(printable(doing)), done, total)

    def run(self) -> None:
        if not self.stream.isatty():
            self._log()
        elif not self.finished.wait(SECONDS_BEFORE_A_BAR):
            self._draw()

    def _log(self) -> None:
        while not self.finished.wait(SECONDS_BETWEEN_LOG_LINES):
            doing, done, total = self.state
            print(
                f"scorecheck: {doing}" + (f" ({done}/{total})" if total else ""), file=self.stream, flush=True
            )

    def _draw(self) -> None:
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(file=self.stream),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task = bar.add_task("", total=None)
            while not self.finished.wait(0.1):
                doing, done, total = self.state
                bar.update(task, description=doing, completed=done, total=total or None, refresh=True)


@contextmanager
def showing_progress(doing: str) -> Iterator[Progress]:
    """Show a bar on a terminal, or an occasional plain line in a log, while the block runs."""
    watcher = _Watcher(doing)
    watcher.start()
    try:
        yield watcher.update
    finally:
        watcher.finished.set()
        watcher.join()
