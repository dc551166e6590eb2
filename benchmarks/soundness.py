"""Sets the kernel against the refuter on random cases, then on kernels with planted bugs.

    python benchmarks/soundness.py [CASES]

Exits with 1 on a conflict, a crash, or a bug that goes uncaught.
"""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from timing import ROOT, duration, print_table

sys.path.insert(0, str(ROOT))

from tests.verify.proof.soundness.cases import KINDS, Outcome, case, run
from tests.verify.proof.soundness.planting import BUGS, cases_to_catch


def attempt(seed: int) -> tuple[str, Outcome, float]:
    start, suspect = time.process_time(), case(seed)
    try:
        outcome = run(suspect)
    except Exception as error:
        outcome = Outcome(False, conflict=f"{suspect.kind} {seed} raised {error!r}")
    return suspect.kind, outcome, time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="?", default=5_000)
    count = parser.parse_args().cases
    tally: Counter[tuple[str, str]] = Counter()
    seconds = 0.0
    with ProcessPoolExecutor() as pool:
        for kind, outcome, spent in pool.map(attempt, range(count), chunksize=100):
            seconds += spent
            for row in (kind, "all"):
                tally[row, "Cases"] += 1
                tally[row, "Proved or normalised"] += outcome.asserted
                tally[row, "Of those, checked in a model"] += outcome.asserted and outcome.compared
                tally[row, "Conflicts or crashes"] += bool(outcome.conflict)
            if outcome.conflict:
                print(outcome.conflict, file=sys.stderr, flush=True)
            if (done := tally["all", "Cases"]) % 5_000 == 0 and done < count:
                print(f"{done:,} of {count:,} cases", file=sys.stderr, flush=True)
    columns = [column for row, column in tally if row == "all"]
    rows = [[kind, *(f"{tally[kind, column]:,}" for column in columns)] for kind in (*KINDS, "all")]
    print_table(["Kind of case", *columns], rows)
    print(f"{duration(seconds / count)} of CPU time a case.\n")
    caught = {bug: cases_to_catch(bug) for bug in BUGS}
    print_table(
        ["Planted bug", "Cases of its theme until caught"],
        [(bug, n or "missed") for bug, n in caught.items()],
    )
    return int(tally["all", "Conflicts or crashes"] > 0 or not all(caught.values()))


if __name__ == "__main__":
    sys.exit(main())
