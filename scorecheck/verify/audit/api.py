"""The auditor's entry points. NumPy loads only when one of them runs."""

import contextlib
import os
import pkgutil
import warnings
from collections.abc import Iterator
from dataclasses import replace

from scorecheck.verify.audit.isolation import Job
from scorecheck.verify.audit.options import AuditOptions
from scorecheck.verify.audit.subject import Function, Subject, load
from scorecheck.verify.results import Audit, Comparison, Finding, Progress

Target = str | Function | Subject

# Each is called with the subject, options whose kind is set, and a progress callback.
_AUDITORS = {
    "gradient": "estimator:audit_estimator",
    "advantage": "estimator:audit_estimator",
    "returns": "estimator:audit_estimator",
    "value": "estimator:audit_estimator",
    "loss": "loss:audit_loss",
    "fisher": "fisher:audit_fisher",
    "density": "density:audit_density",
    "collector": "collector:audit_collector",
}


def audit_function(target: Target, options: AuditOptions, progress: Progress | None = None) -> Audit:
    """Audit a function in this process."""
    from scorecheck.verify.audit.calling import CallFailed, Undecided
    from scorecheck.verify.audit.inference import infer_kind

    with _quiet():
        subject = load(target)
        kind = options.kind or "unknown"
        try:
            kind = options.kind or infer_kind(subject, options)
            auditor = pkgutil.resolve_name(f"{__package__}.{_AUDITORS[kind]}")
            audit: Audit = auditor(subject, replace(options, kind=kind), progress or _ignore)
        except CallFailed as failure:
            finding = Finding(code=failure.code, severity="error", message=str(failure), case=failure.case)
            audit = Audit(target=subject.name, kind=kind, verdict="error", passed=False, findings=(finding,))
        except Undecided as doubt:
            finding = Finding(code=doubt.code, severity="note", message=str(doubt))
            audit = Audit(
                target=subject.name, kind=kind, verdict="undecided", passed=False, findings=(finding,)
            )
    return replace(audit, file=audit.file or subject.file, line=audit.line or subject.line)


def compare_functions(
    first: Target, second: Target, options: AuditOptions, progress: Progress | None = None
) -> Comparison:
    """Compare two functions' means, outputs and variances in this process."""
    from scorecheck.verify.audit.comparison import compare

    with _quiet():
        return compare(load(first), load(second), options, progress or _ignore)


def audit_job(target: str, options: AuditOptions) -> Job:
    """`audit_function`, for `run_isolated`."""
    return Job(f"{__name__}:audit_function", (target, options), target, options.kind)


def compare_job(first: str, second: str, options: AuditOptions) -> Job:
    """`compare_functions`, for `run_isolated`."""
    return Job(
        f"{__name__}:compare_functions", (first, second, options), f"{first} or {second}", options.kind
    )


def _ignore(activity: str, finished: int, total: int) -> None:
    """The progress report of a caller who wants none."""


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """A function is called thousands of times, some of them on hostile input. Drop what it says."""
    import numpy as np

    with (
        open(os.devnull, "w", encoding="utf-8") as nowhere,
        contextlib.redirect_stdout(nowhere),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        yield
