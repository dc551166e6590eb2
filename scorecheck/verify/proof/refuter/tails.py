"""Sums and products to ∞. Once every episode has ended, a model's terms follow one pattern for ever."""

from collections.abc import Callable
from functools import lru_cache

from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.refuter import numbers
from scorecheck.verify.proof.refuter.model import Values
from scorecheck.verify.proof.refuter.numbers import Number, Undefined, is_zero
from scorecheck.verify.proof.substitution import subterms

# The pattern is confirmed at these distances into the tail.
_PROBES = (1, 2, 5)


def delay(node: t.Series | t.Product, values: Values) -> int:
    """Bound how long the offsets and indicators in the body can put off the start of the tail."""
    return sum(
        int(abs(leaf.value)) if isinstance(leaf, t.Num) else abs(values[leaf]) for leaf in _offsets(node)
    )


@lru_cache(maxsize=1_000)
def _offsets(node: t.Series | t.Product) -> tuple[t.Num | t.Var, ...]:
    leaves: dict[t.Num | t.Var, None] = {}
    for inner in subterms(node.body):
        compares = isinstance(inner, t.Same | t.AtMost) or (
            isinstance(inner, t.Series | t.Product) and inner.last is not None
        )
        if not compares and not isinstance(inner, t.State | t.Action | t.Apply | t.Rollout | t.Series):
            continue
        for name, part in inner.parts():
            if name == "body" or not _is_integer(part):
                continue
            found = [leaf for leaf in subterms(part) if isinstance(leaf, t.Num) or leaf in node.free]
            if compares or any(isinstance(leaf, t.Num) and leaf.value < 0 for leaf in found):
                leaves |= {leaf: None for leaf in found if isinstance(leaf, t.Num | t.Var)}
    return tuple(leaves)


def _is_integer(term: t.Term) -> bool:
    if isinstance(term, t.Add | t.Mul):
        return all(map(_is_integer, term.terms))
    return isinstance(term, t.Num) or (isinstance(term, t.Var) and term.sort is t.INTEGER)


def series_tail(term: Callable[[int], Number], start: int) -> Number:
    """Return the sum from `start` on, where the terms are all 0 or shrink by one exact ratio."""
    first, later = term(start), [term(start + distance) for distance in _PROBES]
    ratio = 0 if is_zero(first) else numbers.plain(later[0]) * numbers.reciprocal(numbers.plain(first))
    pairs = zip(later, _PROBES, strict=True)
    if abs(ratio) < 1 and all(is_zero(value - first * numbers.power(ratio, k)) for value, k in pairs):
        return first * numbers.reciprocal(1 - ratio)
    raise Undefined


def product_tail(term: Callable[[int], Number], start: int) -> Number:
    """Return the product from `start` on, where the factors are all 1."""
    if all(is_zero(term(start + distance) - 1) for distance in (0, *_PROBES)):
        return 1
    raise Undefined
