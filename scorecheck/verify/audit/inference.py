"""Infers a function's kind, where its signature and output leave no doubt."""

from scorecheck.errors import ScorecheckError
from scorecheck.verify.audit.options import KINDS, AuditOptions
from scorecheck.verify.audit.subject import Subject


def infer_kind(subject: Subject, options: AuditOptions) -> str:
    names = {options.args.get(name, name) for name in subject.signature().parameters}
    for kind, telltale in (("collector", "make_env"), ("fisher", "vector"), ("density", "noise")):
        if telltale in names:
            return kind
    if "advantages" in names and "grad_log_probs" not in names:
        return "loss"
    raise ScorecheckError(f"Say what {subject.name} returns, with --kind and one of: {', '.join(KINDS)}.")
