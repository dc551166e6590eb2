"""Decides whether a normal form is 0, or at least 0."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

from scorecheck.verify.proof.build import add, div, mul, sub
from scorecheck.verify.proof.kernel import matrices, products, rules
from scorecheck.verify.proof.kernel.linear import Facts
from scorecheck.verify.proof.kernel.monomials import Polynomial, negated, written
from scorecheck.verify.proof.kernel.nodes import Prefix
from scorecheck.verify.proof.kernel.normaliser import Normaliser
from scorecheck.verify.proof.kernel.reindexing import cleared, uncancelled
from scorecheck.verify.proof.kernel.signs import sign
from scorecheck.verify.proof.terms import (
    ZERO,
    Add,
    Draws,
    Exp,
    Log,
    MatrixPower,
    Max,
    Mul,
    Num,
    Series,
    Sum,
    Term,
)

_MOST_BOUNDS = 24
_MOST_REWRITES = 4
_MOST_LEADS = 6


def vanishes(n: Normaliser, polynomial: Polynomial, facts: Facts) -> bool:
    left = cleared(n, polynomial, facts)
    if not left:
        return True
    if not facts and not any(monomial.guards for monomial in left):
        return False
    left = uncancelled(n, left, facts)
    if _has(left, Prefix):
        left = uncancelled(n, n.collect([m for each in left for m in products.peeled(n, each, facts)]), facts)
    for below in (1, 2):
        if _has(left, MatrixPower):
            cases = [m for each in n.collect(left) for m in matrices.unrolled(n, each, below, facts)]
            left = uncancelled(n, n.collect(cases), facts)
    if not left:
        n.work.use("splitting and reindexing sums")
    return not left


def _has(polynomial: Polynomial, kind: type) -> bool:
    return any(isinstance(atom, kind) for monomial in polynomial for atom in monomial.atoms)


def follows(n: Normaliser, polynomial: Polynomial, zeros: list[Polynomial], facts: Facts) -> bool:
    """Return whether the polynomial is 0, given that each of `zeros` is."""
    if vanishes(n, polynomial, facts):
        return True
    polynomial = cleared(n, polynomial, facts)
    for place, zero in enumerate(zeros):
        for lead in zero[:_MOST_LEADS]:
            others = written(negated([monomial for monomial in zero if monomial is not lead]))
            rewritten = polynomial
            for _ in range(_MOST_REWRITES):
                quotients = [rules.divide(n, monomial, lead, facts) for monomial in rewritten]
                if not lead.atoms or not any(quotients):
                    break
                rewritten = n.collect(
                    part
                    for monomial, quotient in zip(rewritten, quotients, strict=True)
                    for part in (n.attach(quotient, others, facts) if quotient else [monomial])
                )
            if rewritten is not polynomial and follows(
                n, rewritten, zeros[:place] + zeros[place + 1 :], facts
            ):
                n.work.use("the hypothesis")
                return True
    return False


def is_nonnegative(n: Normaliser, term: Term, zeros: list[Polynomial], facts: Facts) -> bool:
    for bound in islice(_bounds(term, 1), _MOST_BOUNDS):
        polynomial = n.expand(bound, facts)
        if sign(bound, facts) or sign(written(polynomial), facts):
            n.work.use("the signs of the terms")
        elif not follows(n, polynomial, zeros, facts):
            continue
        if bound is not term:
            n.work.use("bounding terms by log x ≤ x - 1, a maximum by its argument, or a square by 0")
        return True
    return False


def _bounds(term: Term, side: int) -> Iterator[Term]:
    """Yield the term, then terms that are below it (side 1) or above it (side -1)."""
    yield term
    if side > 0 and not isinstance(term, Num) and sign(term):
        yield ZERO
    match term:
        case Log(argument):
            yield sub(1, div(1, argument)) if side > 0 else sub(argument, 1)
        case Exp(argument) if side > 0:
            yield add(1, argument)
        case Max(left, right) if side > 0:
            yield from _bounds(left, side)
            yield from _bounds(right, side)
        case Add(terms):
            choices = [list(islice(_bounds(part, side), _MOST_BOUNDS)) for part in terms]
            yield from (add(*chosen) for chosen in islice(product(*choices), 1, None))
        case Mul(terms):
            for place, part in enumerate(terms):
                others = terms[:place] + terms[place + 1 :]
                negative = [other for other in others if isinstance(other, Num) and other.value < 0]
                if all(sign(other) for other in others if other not in negative):
                    inner = _bounds(part, side * (-1) ** len(negative))
                    yield from (mul(*others, bound) for bound in islice(inner, 1, None))
        case Sum(body=body) | Series(body=body) | Draws(body=body):
            yield from (replace(term, body=bound) for bound in islice(_bounds(body, side), 1, None))
