"""Equalities, inequalities and proportionality."""

from collections.abc import Sequence
from dataclasses import replace

from scorecheck.verify.judge.court import Court
from scorecheck.verify.judge.multiples import positive_multiple
from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.build import mul, sub
from scorecheck.verify.proof.printing import show
from scorecheck.verify.proof.refuter import sample
from scorecheck.verify.proof.refuter.vocabulary import variable_order
from scorecheck.verify.proof.substitution import substitute, unused
from scorecheck.verify.statements import Judgement, Side


def equal(court: Court, left: Side, right: Side) -> Judgement:
    literal = court.claim(left.term, right.term)
    if certificate := court.prove(literal):
        return court.proved(certificate)
    search = court.refute(literal)
    if not (left.mean or right.mean):
        return court.refuted(search.witness, "The sides differ.") if search.witness else court.undecided()
    if not court.refuting or (search.agreed and not search.witness):
        return court.undecided()
    means = court.claim(left.mean or left.term, right.mean or right.term)
    if certificate := court.prove(means):
        return court.loose(certificate, "The sides are equal only in expectation.", search.witness)
    if witness := court.refute(means).witness:
        return court.refuted(witness, "The sides differ, even in expectation.")
    return court.undecided(
        "The sides differ, and equality in expectation was not proved." if search.witness else ""
    )


def ordered(court: Court, left: t.Term, right: t.Term, *, refutable: bool = True) -> Judgement:
    relation = court.statement.relation
    low, high = (left, right) if relation in "≤<" else (right, left)
    claim = court.claim(low, high, "≤")
    certificate = court.prove(claim)
    if certificate is None:
        witness = court.refute(claim).witness if refutable else None
        if witness is None:
            return court.undecided()
        if low is right:
            witness = replace(witness, left=witness.right, right=witness.left)
        return court.refuted(witness, f"The left side can be the {'greater' if low is left else 'smaller'}.")
    if relation in "≤≥":
        return court.proved(certificate)
    gap = sub(high, low)
    if apart := court.prove(court.claim(t.AtMost(gap, t.ZERO), t.ZERO)):
        return court.proved(certificate + apart)
    # Sides that meet only in a special case, as KL(P‖P) meets 0, are no reason for an alarm.
    if refutable and court.prove(court.claim(low, high)):
        witness = court.refute(court.claim(t.ONE, t.AtMost(t.ONE, gap), "≤")).witness
        if witness and (shown := witness.showing(left, right, {}, equal=True)):
            return court.refuted(shown, "The sides are always equal.")
    return court.undecided("The inequality is proved, but not that it is strict.")


def parallel(court: Court, left: t.Term, right: t.Term, varying: Sequence[t.Var]) -> t.Claim:
    """Return the claim that one factor, for all values of `varying`, takes one side to the other."""
    taken, copies = set(left.free | right.free), {}
    for variable in varying:
        copies[variable] = unused(variable, taken)
        taken.add(copies[variable])
    claim = court.claim(mul(left, substitute(right, copies)), mul(substitute(left, copies), right))
    facts = dict.fromkeys((*claim.facts, *(substitute(fact, copies) for fact in claim.facts)))
    return replace(claim, facts=tuple(facts))


def proportional(court: Court) -> Judgement:
    statement = court.statement
    left, right = statement.left.term, statement.right.term
    readings = _varying(left.free | right.free, statement.indices)
    pairs = [(left, right)]
    if statement.left.mean or statement.right.mean:
        pairs.append((statement.left.mean or left, statement.right.mean or right))
    for first, second in pairs:
        for varying in readings:
            # A factor that can be named makes for a far smaller proof than cross-multiplying.
            named = positive_multiple(court, first, second, varying)
            certificate = named[1] if named else court.prove(parallel(court, first, second, varying))
            if certificate is None:
                continue
            products = [a * b for a, b in sample(court.claim(first, second), 8)]
            if not any(product > 0 or product < 0 for product in products):
                return court.undecided("One side was 0 in every model that was tried.")
            if all(product <= 0 for product in products):
                return court.undecided("The sides are proportional, but the factor is negative.")
            reason = f"One factor serves for every {' and '.join(v.name for v in varying) or 'model'}."
            reason = f"The factor is {show(named[0])}." if named else reason
            if first is left and second is right:
                return court.proved(certificate, reason)
            return court.loose(certificate, f"The sides are proportional only in expectation. {reason}", None)
    # With no index to vary, only the author knows what the factor may depend on.
    if statement.indices and (witness := court.refute(parallel(court, *pairs[-1], readings[0])).witness):
        names = ", ".join(variable.name for variable in readings[0])
        reason = f"No one factor serves for every {names}: left × right′ and left′ × right differ."
        return court.refuted(witness, reason)
    return court.undecided(
        "No factor was found, and it is not said what one may depend on." * (not statement.indices)
    )


def _varying(free: frozenset[t.Var], indices: tuple[t.Var, ...]) -> list[tuple[t.Var, ...]]:
    """Return the sets of variables that the factor might be meant not to depend on, largest first."""
    if indices:
        return [indices]
    variables = tuple(sorted((v for v in free if v.sort is not t.INTEGER), key=variable_order))
    outcomes = tuple(v for v in variables if isinstance(v.sort, t.Space | t.Paths))
    smooth = tuple(v for v in variables if isinstance(v.sort, t.Vectors))
    singles: list[tuple[t.Var, ...]] = [(variable,) for variable in outcomes] or [smooth]
    return [varying for varying in dict.fromkeys((variables, outcomes, *singles)) if varying]
