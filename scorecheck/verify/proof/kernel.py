"""The kernel's entry points."""

from dataclasses import dataclass

from scorecheck.verify.proof.terms import Claim, Term


@dataclass(frozen=True)
class Proof:
    rules: tuple[str, ...]
    """What the proof used, in words, most particular first."""
    nonzero: tuple[Term, ...]
    """Divisors that the proof takes not to be 0."""
    conditions: tuple[str, ...]
    """Other side conditions, in words."""


def prove(claim: Claim) -> Proof | None:
    """Return a proof, or None if the rules or the work budget do not reach one."""
    return None


def normal_form(term: Term, facts: tuple[Term, ...] = ()) -> Term | None:
    """Return an equal sum of products, without derivatives of compound terms; None if over budget."""
    return None
