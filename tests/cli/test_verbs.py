"""The Python verbs."""

import pytest

import scorecheck


def shifted_by(shift):
    return lambda total_rewards: total_rewards + shift


def test_check_takes_paths_as_strings_objects_or_lists(project):
    report = scorecheck.check("true.md", [project / "false.md"])
    assert sorted(step.verdict for step in report.results) == ["proved", "proved", "refuted"]
    assert (report.exit_code, bool(report)) == (1, False)


def test_checking_an_empty_list_does_not_pass(project):
    assert not scorecheck.check(project.glob("*.tex"))


def test_bad_input_raises_rather_than_returning_a_report(project):
    with pytest.raises(scorecheck.ScorecheckError, match=r"missing\.md"):
        scorecheck.check("missing.md")
    with pytest.raises(scorecheck.ScorecheckError, match="Did you mean 'expect'"):
        scorecheck.audit(shifted_by(0), expects=["group-std"])


def test_derive_returns_the_identities_asked_for():
    report = scorecheck.derive("zero-mean-score")
    assert report.passed
    assert [derivation.name for derivation in report.derivations] == ["zero-mean-score"]


def test_assert_unbiased_accepts_a_constant_baseline_and_not_a_squared_reward():
    assert scorecheck.assert_unbiased(shifted_by(-1), kind="advantage").verdict == "unbiased"
    with pytest.raises(AssertionError, match="is biased"):
        scorecheck.assert_unbiased(lambda total_rewards: total_rewards**2, kind="advantage")


def test_assert_lower_variance_tells_two_lambdas_apart():
    # A baseline far beyond every reward adds variance in every world.
    quiet, noisy = shifted_by(0), shifted_by(10_000)
    assert scorecheck.assert_lower_variance(quiet, noisy, kind="advantage").same_mean
    with pytest.raises(AssertionError, match="does not have lower variance"):
        scorecheck.assert_lower_variance(noisy, quiet, kind="advantage")


def test_assert_lower_variance_is_not_met_by_estimating_something_else():
    with pytest.raises(AssertionError, match="same thing"):
        scorecheck.assert_lower_variance(
            lambda total_rewards: 0 * total_rewards, shifted_by(0), kind="advantage"
        )
