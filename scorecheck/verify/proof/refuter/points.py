"""Values for the free variables of a model."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod

from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.refuter.evaluation import Evaluator
from scorecheck.verify.proof.refuter.formulas import Dice
from scorecheck.verify.proof.refuter.model import Value, Values
from scorecheck.verify.proof.refuter.numbers import Undefined
from scorecheck.verify.proof.refuter.vocabulary import is_smooth


def points(
    evaluator: Evaluator, facts: Sequence[t.Term], wishes: Sequence[t.Term], count: int
) -> Iterator[Values]:
    """Yield up to `count` settings that satisfy the facts, and as many wishes as can be met with them.

    The settings share their sizes and their reals.
    """
    vocabulary, shape = evaluator.model.vocabulary, evaluator.model.shape
    integers = [variable for variable in vocabulary.variables if variable.sort is t.INTEGER]
    sizes = [variable for variable in integers if variable in vocabulary.sizes]
    positions = [variable for variable in integers if variable not in vocabulary.sizes]
    conditions = [*facts, *vocabulary.nonempty]
    candidates = range(-shape.edges, max(vocabulary.largest, shape.count, shape.horizon + 1, 2) + 2)
    dice = Dice(shape.seed, "points")

    def nearest(variable: t.Var) -> Sequence[int]:
        if variable in positions:
            return candidates
        target = getattr(shape, vocabulary.sizes[variable])
        if vocabulary.sizes[variable] == "horizon":
            # Horizons count from the shortest path, whether time runs from 0 or 1, and to T or T - 1.
            own = [condition for condition in vocabulary.nonempty if condition.free == {variable}]
            shortest = next(_satisfying(evaluator, {}, [variable], own, lambda _: candidates), {variable: 0})
            target += shortest[variable]
        elif shape.seed:
            # Different limits should not always be equal.
            target += sizes.index(variable) > 0 and Dice(shape.seed, variable.name).below(2)
        return sorted(candidates, key=lambda value: (abs(value - target), -value))

    reals = evaluator.model.reals()

    def meeting(more: Sequence[t.Term]) -> Values | None:
        return next(_satisfying(evaluator, reals, sizes + positions, [*conditions, *more], nearest), None)

    if (first := meeting(wishes)) is not None:
        conditions += wishes
    else:
        for wish in wishes:
            conditions += [wish] * (meeting([wish]) is not None)
        if (first := meeting([])) is None:
            return
    evaluator.values = fixed = reals | {size: first[size] for size in sizes}
    # A position that no fact bounds is most often a time, so it stays within the sizes.
    reach = range(candidates.start, max([2, *(first[variable] + 1 for variable in integers)]) + 1)
    places = list(_satisfying(evaluator, fixed, positions, conditions, lambda _: reach))
    finite = [v for v in vocabulary.variables if not is_smooth(v.sort) and v.sort is not t.INTEGER]
    options = [places, *(_live_members(evaluator, variable.sort) for variable in finite)]
    if prod(map(len, options)) <= count:
        choices = list(product(*options))
    elif all(options):
        choices = [tuple(option[dice.below(len(option))] for option in options) for _ in range(count)]
    else:
        return
    for place, *members in choices:
        yield place | dict(zip(finite, members, strict=True))


def _live_members(evaluator: Evaluator, sort: t.Sort) -> Sequence[Value]:
    """A free state is one of the author's, not the absorbing state that the model adds."""
    members = evaluator.members(sort)
    return members[:-1] if sort in evaluator.model.absorbing else members


def _satisfying(
    evaluator: Evaluator,
    values: Values,
    variables: list[t.Var],
    conditions: list[t.Term],
    candidates: Callable[[t.Var], Sequence[int]],
) -> Iterator[Values]:
    """Yield each extension to the variables that meets the conditions, by backtracking."""
    later = []
    for condition in conditions:
        if not condition.free <= values.keys():
            later.append(condition)
        elif not _is_met(evaluator, condition, values):
            return
    if not variables:
        yield values
        return
    for value in candidates(variables[0]):
        evaluator.spend(1)
        yield from _satisfying(evaluator, values | {variables[0]: value}, variables[1:], later, candidates)


def _is_met(evaluator: Evaluator, condition: t.Term, values: Values) -> bool:
    try:
        return bool(evaluator.value(condition, values))
    except Undefined:
        return False
