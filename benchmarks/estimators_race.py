"""What the estimators' races share."""

import statistics

import numpy as np
from timing import duration, print_table, race

FLOAT_TYPES = (np.float32, np.float64)


def contest(ours, theirs):
    """Return each of our calls' times and the fastest peer's, once all have given the same answer."""
    expected = np.asarray(next(iter(ours.values()))())
    for name, call in (ours | theirs).items():
        answer = np.asarray(call())
        answer = answer.T if name == "time-major peer" else answer
        tolerance = 1e-3 * np.abs(expected).max()
        np.testing.assert_allclose(answer, expected, atol=tolerance, err_msg=name)
    times = race(ours | theirs, least=0.01)
    return [times[name] for name in ours], min(times[name] for name in theirs)


def report(title, header, results):
    """Print a row for each (labels, our times, the peer's time), and then the summary."""
    ratios = []

    def rows():
        for labels, ours, peer in results:
            ratios.extend(peer / time for time in ours)
            yield *labels, duration(peer), *(f"{duration(time)} ({peer / time:.1f}×)" for time in ours)

    print(f"### {title}\n")
    print_table(header, rows())
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}×; least {min(ratios):.2f}×.\n")
