"""Whatever the text, the reader returns steps: it never raises, and its budgets end every run."""

import random
import re
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorecheck.verify.check import check_text
from scorecheck.verify.codes import STEP_CODES
from scorecheck.verify.results import StepVerdict

CLAIMS = (Path(__file__).parents[2] / "data" / "reader-claims.txt").read_text(encoding="utf-8")
FORMULAS = re.findall(r"\$\$(.*?)\$\$", CLAIMS)
TOKEN = re.compile(r"\\[A-Za-z]+|\\.|[_^]\{[^{}]*\}|\S")
MARKUP = [
    "$",
    "$$",
    "\\[",
    "\\]",
    "\n",
    "\n\n",
    "`",
    "```",
    "<!--",
    "-->",
    "scorecheck:",
    "%",
    ".. math::",
    "::",
]
MARKUP += [
    ":math:`",
    "\\begin{align}",
    "\\end{align}",
    "\\newcommand",
    "\\def",
    "{",
    "}",
    "#1",
    "x",
    "=",
    " ",
    "\\\\",
]


def mutant(seed):
    """Return a real formula with a few tokens dropped, repeated, or taken from another."""
    rng = random.Random(seed)
    tokens, others = (TOKEN.findall(rng.choice(FORMULAS)) for _ in range(2))
    for _ in range(rng.randint(1, 3)):
        start, source = rng.randrange(len(tokens) + 1), rng.randrange(len(others))
        tokens[start : start + rng.randint(0, 2)] = others[source : source + rng.randint(0, 3)]
    return f"$${' '.join(tokens)}$$"


def assert_well_reported(text, name):
    for step in check_text(text, name=name):
        assert step.verdict in get_args(StepVerdict)
        assert step.code in {None, *STEP_CODES} - {"reader-fault"}, step.reason
        assert 1 <= step.line <= len(text.splitlines()) + 1


@pytest.mark.parametrize("seed", range(50, 110))
def test_mutated_formula_gets_verdicts(seed):
    assert_well_reported(mutant(seed), "fuzz.md")


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(MARKUP) | st.text(max_size=3), max_size=25),
    st.sampled_from(["md", "tex", "rst"]),
)
def test_scrambled_markup_gets_verdicts(parts, suffix):
    assert_well_reported("".join(parts), f"fuzz.{suffix}")
