"""Exit codes, against the table in docs/gating.md."""

import pytest

from scorecheck import ScorecheckError
from scorecheck.cli.report import Problem, Report
from scorecheck.verify.results import Finding
from tests.cli.samples import PROVED, REFUTED, UNDECIDED, audit, comparison, step

ERROR = Finding(code="mutation", severity="error", message="It overwrites its input.")


@pytest.mark.parametrize(
    ("result", "by_default", "strict", "allowing_undecided"),
    [
        (step("proved"), 0, 0, 0),
        (step("definition"), 0, 0, 0),
        (step("loose"), 0, 1, 0),
        (step("skipped"), 0, 0, 0),
        (step("refuted"), 1, 1, 1),
        (step("refuted", accepted=True), 0, 0, 0),
        (step("ill-formed"), 1, 1, 1),
        (step("undecided"), 3, 3, 0),
        (step("unread"), 3, 3, 0),
        (audit("unbiased", passed=True), 0, 0, 0),
        (audit("unbiased", passed=False, findings=(ERROR,)), 1, 1, 1),
        (audit("biased", passed=True), 0, 0, 0),
        (audit("biased", passed=False), 1, 1, 1),
        (audit("error", passed=False), 1, 1, 1),
        (audit("undecided", passed=False), 3, 3, 0),
        (audit("undecided", passed=False, findings=(ERROR,)), 1, 1, 1),
        (comparison(True), 0, 0, 0),
        (comparison(False), 1, 1, 1),
        (comparison(None), 3, 3, 0),
    ],
    ids=lambda value: getattr(value, "verdict", None),
)
def test_each_verdict_gives_its_documented_exit_code(result, by_default, strict, allowing_undecided):
    results = (PROVED, result)
    assert Report(results).exit_code == by_default
    assert Report(results, strict=True).exit_code == strict
    assert Report(results, allow_undecided=True).exit_code == allowing_undecided


def test_a_failure_to_run_outranks_a_finding_which_outranks_a_doubt():
    assert Report((UNDECIDED, REFUTED)).exit_code == 1
    assert Report((UNDECIDED, REFUTED), problems=(Problem.could_not_run("no file"),)).exit_code == 2


@pytest.mark.parametrize("results", [(), (step("skipped"),), (step("unread"),)])
def test_a_run_that_checked_nothing_never_passes(results):
    report = Report(results, allow_undecided=True)
    assert report.exit_code == 3
    assert "nothing was checked" in str(report)


def test_a_report_is_true_only_if_it_passed():
    assert Report((PROVED,))
    assert not Report((PROVED, REFUTED))


def test_an_unknown_format_is_refused_with_the_choices():
    with pytest.raises(ScorecheckError, match="sarif"):
        Report((PROVED,)).render("entries")
