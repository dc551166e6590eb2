"""Short documents in the field's usual spellings, against model-labelled verdicts."""

from pathlib import Path

import pytest

from scorecheck.verify.check import check_text

LINES = (Path(__file__).parents[2] / "data" / "reader-claims.txt").read_text(encoding="utf-8").splitlines()
CASES = [
    pytest.param(*line.split(" ", 1), id=f"line-{number}")
    for number, line in enumerate(LINES, 1)
    if line and not line.startswith("#")
]


@pytest.mark.parametrize(("label", "text"), CASES)
def test_last_step_gets_its_labelled_verdict_and_earlier_ones_hold(label, text):
    document = text.replace(" ¶ ", "\n\n").replace("$$ ", "$$\n").replace(" $$", "\n$$")
    *earlier, last = check_text(document, name="claim.md")
    verdict, _, code = label.partition(":")
    assert (last.verdict, last.code if code else "") == (verdict, code), last
    assert {step.verdict for step in earlier} <= {"proved", "definition"}
