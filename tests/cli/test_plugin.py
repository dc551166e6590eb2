"""`pytest --scorecheck`, run as a process of its own."""

import subprocess
import sys

import pytest

LISTED = """
documents = ["true.md", "false.md"]
audits = [{ target = "functions.py:plain", kind = "advantage" }]
"""
THEIR_TESTS = """
import os

from hypothesis import settings

settings.register_profile("theirs", max_examples=7, deadline=1234)
settings.load_profile("theirs")
BEFORE = settings.default.show_changed()


def test_moves_away():
    os.chdir(os.sep)


def test_settings_after_the_gate():
    import scorecheck

    assert scorecheck.audit(lambda total_rewards: total_rewards, kind="advantage")
    assert settings.default.show_changed() == BEFORE
    assert settings.get_current_profile_name() == "theirs"
"""
GATE_IN_THE_MIDDLE = """
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "after_the_gate" in item.name)
"""


def run_pytest(*arguments):
    done = subprocess.run([sys.executable, "-m", "pytest", "-rA", *arguments], capture_output=True, text=True)
    outcomes = [
        line.split()[:2] for line in done.stdout.splitlines() if line.startswith(("PASSED", "FAILED"))
    ]
    return done, {name: outcome for outcome, name in outcomes}


def test_the_gate_joins_the_users_tests_and_leaves_their_hypothesis_settings_alone(project, gate):
    gate(LISTED)
    (project / "test_theirs.py").write_text(THEIR_TESTS)
    (project / "conftest.py").write_text(GATE_IN_THE_MIDDLE)
    done, outcomes = run_pytest("--scorecheck", "--strict-markers")
    assert outcomes == {
        "test_theirs.py::test_moves_away": "PASSED",
        "pyproject.toml::check:true.md": "PASSED",
        "pyproject.toml::check:false.md": "FAILED",
        "pyproject.toml::audit:functions.py:plain": "PASSED",
        "test_theirs.py::test_settings_after_the_gate": "PASSED",
    }
    assert "false.md:3: refuted" in done.stdout
    assert not (project / ".hypothesis/examples").exists()


def test_xdist_runs_each_item_once(gate):
    gate(LISTED)
    done, _ = run_pytest("--scorecheck", "-n", "2")
    assert done.returncode == 1
    assert "1 failed, 2 passed" in done.stdout


def test_last_failed_runs_only_the_item_that_failed(gate):
    gate('documents = ["missing.md"]\naudits = ["functions.py:hangs"]')
    run_pytest("--scorecheck", "-k", "missing")
    assert run_pytest("--scorecheck", "--last-failed", "--collect-only", "-qq")[0].stdout.split() == [
        "pyproject.toml:",
        "1",
    ]


def test_an_item_can_be_run_by_its_id(gate):
    gate(LISTED)
    done, outcomes = run_pytest("--scorecheck", "pyproject.toml::audit:functions.py:plain")
    assert (done.returncode, outcomes) == (0, {"pyproject.toml::audit:functions.py:plain": "PASSED"})


@pytest.mark.parametrize(
    ("body", "cause"),
    [(None, "[tool.scorecheck]"), ("", "nothing was checked"), ("audit = []", "Unknown key")],
)
def test_a_missing_empty_or_misspelt_gate_fails_a_suite_that_would_pass(project, gate, body, cause):
    if body is not None:
        gate(body)
    (project / "test_theirs.py").write_text("def test_it():\n    pass\n")
    done, _ = run_pytest("--scorecheck")
    assert done.returncode == 2
    assert cause in done.stdout


def test_without_the_flag_no_gate_is_read_and_only_the_plugins_own_module_loads(project, gate):
    gate("misspelt = true")
    (project / "test_theirs.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    loaded = {name for name in sys.modules if name.startswith('scorecheck.')}\n"
        "    assert loaded == {'scorecheck.errors', 'scorecheck.cli', 'scorecheck.cli.plugin'}\n"
        "    assert not {'numpy', 'sympy', 'click'} & sys.modules.keys()\n"
    )
    done, outcomes = run_pytest()
    assert outcomes == {"test_theirs.py::test_it": "PASSED"}, done.stdout
