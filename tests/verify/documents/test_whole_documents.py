"""Whole documents, in four formats, that are right except for the slips listed here."""

from pathlib import Path

import pytest

from scorecheck.verify.check import check_paths

HERE = Path(__file__).parent

# For each document: how many true steps it has, and the file, line and equation number of each slip.
DOCUMENTS = {
    "paper/main.tex": (
        8,
        [
            ("advantages.tex", 6, "3"),  # the last value is discounted twice, not three times
            ("ratios.tex", 10, "9"),  # the score lacks its logarithm
        ],
    ),
    "post.md": (11, [("post.md", 28, None)]),  # r + 1 has mean 2; the control variate is r - 1
    "fisher.rst": (5, [("fisher.rst", 19, None)]),  # the quotient rule subtracts the outer product
    "course.mdx": (7, [("course.mdx", 31, None)]),  # the next state's value depends on the action
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_the_planted_slips_are_refuted_and_every_other_claim_is_proved(name):
    true_steps, slips = DOCUMENTS[name]
    claims = [step for step in check_paths([HERE / name]) if step.verdict != "definition"]
    flagged = [step for step in claims if step.verdict != "proved"]

    assert [(Path(step.file).name, step.line, step.label) for step in flagged] == slips
    assert all(step.verdict == "refuted" for step in flagged)
    assert len(claims) - len(flagged) == true_steps
