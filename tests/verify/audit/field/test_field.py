"""Estimators written from the contract alone get the outcome that their label states."""

import importlib

import pytest

import scorecheck

from . import advantages, oddities, targets
from .labels import labelled

NUMPY = {**labelled(advantages), **labelled(targets), **labelled(oddities)}


def disagreement(function):
    """The audit's report if it contradicts the function's label, else None."""
    passes, causes, options = function.label
    result = scorecheck.audit(function, **options)
    named = {finding.code for finding in result.findings}
    decided = result.verdict not in ("undecided", "error")
    agrees = decided and result.passed == passes and (not causes or named.intersection(causes))
    return None if agrees else str(result)


@pytest.mark.parametrize("name", NUMPY)
def test_a_numpy_function_gets_the_outcome_of_its_label(name):
    report = disagreement(NUMPY[name])
    assert report is None, report


@pytest.mark.libraries
@pytest.mark.parametrize("module", ["frameworks", "trainers", "collectors"])
def test_functions_that_need_libraries_get_the_outcomes_of_their_labels(module):
    functions = labelled(importlib.import_module(f".{module}", __package__))
    reports = [report for report in map(disagreement, functions.values()) if report]
    assert functions
    assert not reports, "\n\n".join(reports)
