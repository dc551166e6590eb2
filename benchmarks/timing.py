"""Timing and tables shared by the benchmarks. A script beside this file uses `from timing import ...`."""

import compileall
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCORECHECK = str(Path(sys.executable).with_name("scorecheck"))

# pip compiles what it installs, the peers included, but not a checkout.
compileall.compile_dir(ROOT / "scorecheck", quiet=2)


def race(
    calls: Mapping[str, Callable[[], object]], *, rounds: int = 5, least: float = 0.02
) -> dict[str, float]:
    """Return each call's median time in seconds.

    The calls take turns, so that a change in the machine's load falls on all of them alike. Each is
    warmed up once, and a quick one is repeated until a round lasts about `least` seconds.
    """
    repeats = {}
    for name, call in calls.items():
        call()
        repeats[name] = max(1, int(least / max(timeit.timeit(call, number=1), 1e-7))) if least else 1
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(repeats[name]):
                call()
            samples[name].append((time.perf_counter() - start) / repeats[name])
    return {name: statistics.median(times) for name, times in samples.items()}


def process(*command: str | Path, exits: Collection[int] = (0,), cwd: Path = ROOT) -> Callable[[], None]:
    """Return a call that runs a whole process, and raises unless it exits as expected."""

    def run() -> None:
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        if done.returncode not in exits:
            raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")

    return run


def python(source: str) -> Callable[[], None]:
    """Return a call that runs `python -c source`."""
    return process(sys.executable, "-c", source)


def peak_megabytes(*command: str | Path, cwd: Path = ROOT) -> float:
    """Return the peak resident memory of a process, or of its largest child."""
    # A child starts with its parent's peak, so a small process starts the command in place of this one.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output([sys.executable, "-S", "-c", launcher, *command], cwd=cwd)
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def duration(seconds: float) -> str:
    """Return a time to three figures, in the unit that suits it."""
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if abs(seconds) >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("| " + " | ".join(header) + " |")
    print("|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
