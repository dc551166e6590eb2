"""Model-labelled claims, written without sight of the reader. benchmarks/claims.py counts them."""

import tomllib
from pathlib import Path

import pytest

from scorecheck.verify.check import check_text

SETS = Path(__file__).parents[2] / "data" / "claims"
CLAIMS = [
    claim for path in sorted(SETS.glob("*.toml")) for claim in tomllib.loads(path.read_text("utf-8"))["claim"]
]


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim["name"])
def test_no_verdict_contradicts_its_label(claim):
    steps = check_text(claim["text"], name=f"claim.{claim['format']}")
    last = [step for step in steps if step.verdict != "definition"][-1]
    assert last.verdict not in (("refuted", "ill-formed") if claim["holds"] else ("proved", "loose"))
