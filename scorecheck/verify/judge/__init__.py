"""The verdict on one statement: which claims would prove it, and which would refute it."""

from scorecheck.verify.judge.approximations import approximately
from scorecheck.verify.judge.court import Conflict, Court
from scorecheck.verify.judge.optima import with_optimum
from scorecheck.verify.judge.relations import equal, ordered, proportional
from scorecheck.verify.statements import Judgement, Statement

__all__ = ["Conflict", "holds", "judge"]


def judge(statement: Statement) -> Judgement:
    """Return the verdict. Raises `Conflict` if the kernel proves what a model refutes."""
    return _decide(Court(statement, refuting=True))


def holds(statement: Statement) -> bool:
    """Return whether the verdict is `proved`, without searching for a counterexample."""
    return _decide(Court(statement, refuting=False)).verdict == "proved"


def _decide(court: Court) -> Judgement:
    statement = court.statement
    if statement.left.optimum or statement.right.optimum:
        return with_optimum(court)
    match statement.relation:
        case "=":
            return equal(court, statement.left, statement.right)
        case "≈":
            return approximately(court)
        case "∝":
            return proportional(court)
    return ordered(court, statement.left.term, statement.right.term)
