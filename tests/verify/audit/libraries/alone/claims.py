"""What the tests in this folder show, each with a library alone: nothing of scorecheck is imported.

`CONFIRMED` lists the adverse findings that they confirm, and test_libraries.py holds the audits to it.
"""

import math
import re

import numpy as np
import pytest

CONFIRMED = []
FAIR = -math.log(2)


def confirms(library, pattern, *codes):
    """Record that a test shows these codes, practices or verdicts for the targets that match."""
    CONFIRMED.extend((library, re.compile(pattern), code) for code in codes)
    return lambda test: test


def each(library, names, pattern, *codes):
    """Run a test for each name, and record what it shows for each."""
    for name in names.split():
        confirms(library, pattern.format(name), *codes)
    return pytest.mark.parametrize("name", names.split())


def is_finite(*tensors):
    return all(bool(np.isfinite(np.asarray(tensor.tolist())).all()) for tensor in tensors)
