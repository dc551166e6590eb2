"""Count the checker's right, wrong and missing verdicts on model-labelled claims.

Each claim is a small document whose last step is true or subtly false.
"""

import tomllib
from collections import Counter
from pathlib import Path

import click
from timing import ROOT, print_table

from scorecheck.verify.check import check_text

SAYS_IT_HOLDS = {"proved": True, "loose": True, "refuted": False, "ill-formed": False}
OUTCOMES = ("right", "wrong", "undecided", "unread")


def judge(name: str, holds: bool, suffix: str, text: str) -> tuple[str, str]:
    """Return a claim's outcome, and what the checker said about it."""
    steps = [step for step in check_text(text, name=f"claim.{suffix}") if step.verdict != "definition"]
    title = f"- {name} ({'true' if holds else 'false'})"
    if not steps:
        return "unread", f"{title}: no step was judged"
    step = steps[-1]
    if step.verdict in SAYS_IT_HOLDS:
        outcome = "right" if SAYS_IT_HOLDS[step.verdict] == holds else "wrong"
    else:
        outcome = "unread" if step.verdict == "unread" else "undecided"
    verdict = f"{step.verdict}, WRONG" if outcome == "wrong" else step.verdict
    return outcome, f"{title}: {verdict}\n  reading: {step.reading}\n  reason: {step.reason}"


@click.command(help=__doc__)
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--verbose", is_flag=True, help="List each claim whose verdict is not right.")
def main(files: tuple[Path, ...], verbose: bool) -> None:
    rows = []
    misses = []
    for path in files or sorted((ROOT / "tests/data/claims").glob("*.toml")):
        claims = tomllib.loads(path.read_text(encoding="utf-8"))["claim"]
        results = [judge(claim["name"], claim["holds"], claim["format"], claim["text"]) for claim in claims]
        counts = Counter(outcome for outcome, _ in results)
        decided = (counts["right"] + counts["wrong"]) / len(claims)
        rows.append([path.stem, len(claims), *(counts[outcome] for outcome in OUTCOMES), f"{decided:.1%}"])
        misses += [account for outcome, account in results if outcome != "right"]
    print_table(["Set", "Claims", *map(str.capitalize, OUTCOMES), "Decided"], rows)
    if verbose:
        print("\n".join(misses))


if __name__ == "__main__":
    main()
