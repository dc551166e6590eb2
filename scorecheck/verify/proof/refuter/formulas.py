"""The concrete functions that stand for arbitrary ones, as terms in the coordinates x0, x1, …

Plain ones are easy to read. Curved ones are seeded rational functions, with no derivative that vanishes.
"""

from fractions import Fraction
from functools import cache, lru_cache
from hashlib import shake_128

from scorecheck.verify.proof.build import add, div, mul, power, sub, term
from scorecheck.verify.proof.terms import ONE, Term, Var

_PLAIN_VALUES = (1, 3, 4, 2, 7, 5, 6)
_PLAIN_SHARES = (Fraction(1), Fraction(1, 2), Fraction(2, 3), Fraction(1, 3), Fraction(3, 4))


class Dice:
    """Choices that depend on the seed alone, on any platform."""

    def __init__(self, *seed: object) -> None:
        self._source = shake_128(repr(seed).encode())
        self._used = 0

    def below(self, count: int) -> int:
        self._used += 3
        return int.from_bytes(self._source.digest(self._used)[-3:]) % count

    def positive(self, most: int) -> int:
        return 1 + self.below(most)

    def signed(self, most: int) -> int:
        return self.positive(most) * (1 - 2 * self.below(2))


@cache
def coordinates(count: int) -> tuple[Var, ...]:
    return tuple(Var(f"x{position}") for position in range(count))


def _line(dice: Dice, count: int) -> Term:
    return add(dice.signed(4), *(mul(dice.signed(3), x) for x in coordinates(count)))


def _positive(dice: Dice, count: int) -> Term:
    if not count:
        return term(dice.positive(9))
    return add(
        dice.positive(5), power(_line(dice, count), 2), power(coordinates(count)[dice.below(count)], 2)
    )


@lru_cache(maxsize=20_000)
def curved_entry(seed: object, domain: str, count: int) -> Term:
    dice = Dice(seed)
    if domain == "unit":
        return div(1, add(1, _positive(dice, count))) if count else term(Fraction(dice.positive(6), 7))
    if not count:
        return term(Fraction(dice.signed(9) if domain == "real" else dice.positive(9), dice.positive(2)))
    bump = div(dice.positive(9), _positive(dice, count))
    if domain != "real":
        return add(_positive(dice, count), bump)
    return add(_line(dice, count), *(mul(dice.signed(2), power(x, 2)) for x in coordinates(count)), bump)


@lru_cache(maxsize=2_000)
def plain_entry(ordinal: int, domain: str, count: int) -> Term:
    value = _PLAIN_VALUES[ordinal % len(_PLAIN_VALUES)]
    if domain == "unit":
        return term(Fraction(1, value + 1))
    squares = (mul(ordinal % 3 + position + 1, power(x, 2)) for position, x in enumerate(coordinates(count)))
    return add(value, *squares)


@lru_cache(maxsize=2_000)
def definite_entry(seed: object, row: int, column: int, size: int, count: int, positive: bool) -> Term:
    """Return an entry of I + BBᵀ."""

    def factor(position: int, inner: int) -> Term:
        dice = Dice(seed, position, inner)
        return _positive(dice, count) if positive else _line(dice, count)

    return add(int(row == column), *(mul(factor(row, k), factor(column, k)) for k in range(size)))


@lru_cache(maxsize=20_000)
def curved_weights(seed: object, outcomes: int, count: int) -> tuple[Term, ...]:
    """Return positive weights, to which the probabilities are proportional."""
    dice = Dice(seed)
    return tuple(_positive(dice, count) for _ in range(outcomes))


@lru_cache(maxsize=2_000)
def plain_weights(ordinal: int, outcomes: int, count: int) -> tuple[Term, ...]:
    """Return probabilities such as (1 - x0, x0). Where they are positive they extend to a smooth density."""
    if not count:
        return tuple(term(1 + k * (ordinal * 2 % 5)) for k in range(outcomes))
    xs, share = coordinates(count), _PLAIN_SHARES[ordinal % len(_PLAIN_SHARES)]
    repeats = -(-(outcomes - 1) // count)
    rest = [mul(share / repeats, xs[k % count]) for k in range(outcomes - 1)]
    return (sub(1, add(*rest)), *rest) if rest else (ONE,)
