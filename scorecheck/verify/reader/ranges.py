"""The horizon and batch size that a step's indices call for, and the bounds on its free indices."""

from collections.abc import Iterable, Sequence

from scorecheck.verify.proof.substitution import subterms
from scorecheck.verify.proof.terms import INTEGER, AtMost, Batches, Paths, Term, Var
from scorecheck.verify.reader import letters
from scorecheck.verify.reader.linear import Extent, Linear
from scorecheck.verify.reader.scope import Reading


def _size(bound: Linear | None, names: Iterable[str]) -> bool:
    """Return whether a bound is one of these letters, plus or minus a number."""
    return (
        bound is not None
        and len(bound.slopes) == 1
        and bound.slopes[0][1] == 1
        and bound.slopes[0][0].name in names
    )


def _greatest(bounds: Sequence[Linear]) -> Linear:
    return max(
        (bound for bound in bounds if bound.slopes == bounds[0].slopes), key=lambda bound: bound.constant
    )


def _start(spans: Iterable[Extent], default: int) -> int:
    lows = [span.low.constant for span in spans if span.low and not span.low.slopes]
    return min(lows) if lows and 0 <= min(lows) <= 1 else default


def settle(reading: Reading) -> None:
    """Record in the plan the shortest trajectory and the smallest batch that hold every index."""
    plan = reading.plan
    written = [(acts, span) for acts, span in reading.times if span.is_written]
    highs = [span.high - (not acts) for acts, span in written if span.high]
    sizes = [high for high in highs if _size(high, letters.HORIZONS)]
    if not sizes and (plan.has("objective") or plan.has("whole path")):
        sizes = [high for high in highs if _size(high, letters.SIZES)]
    if any(span.high is None for _, span in written):
        plan.flag("endless")
    last = None if plan.has("endless") else _greatest(sizes).term if sizes else plan.horizon[1]
    plan.settle(
        "horizon", (_start((span for acts, span in written if acts or not plan.has("tokens")), 0), last)
    )
    counts = [
        span.high for span in reading.samples if span.is_written and span.high and span.high != span.low
    ]
    counts = [high for high in counts if _size(high, letters.SIZES | {"k"})] or [
        high for high in counts if not high.slopes
    ]
    plan.settle("batch", (_start(reading.samples, 1), _greatest(counts).term if counts else plan.batch[1]))


def facts(reading: Reading, terms: Sequence[Term]) -> tuple[Term, ...]:
    """Return the bounds on the free indices and sizes of these terms."""
    plan = reading.plan
    sorts = {part.sort for term in terms for part in subterms(term) if isinstance(part, Var)}
    sorts |= {variable.sort for term in terms for part in subterms(term) for variable in part.bound}
    sorts |= {sort.of for sort in sorts if isinstance(sort, Batches)}
    free = frozenset[Var]().union(*(term.free for term in terms))
    limits = []
    if any(isinstance(sort, Paths) for sort in sorts):
        limits.append((plan.horizon, [(span, not acts) for acts, span in reading.times]))
    if any(isinstance(sort, Batches) for sort in sorts):
        limits.append((plan.batch, [(span, False) for span in reading.samples]))
    for (first, last), spans in limits:
        if last is not None:
            free |= last.free
            reading.require(Linear(first), Linear.of(last))
        for span, extra in spans:
            if span.low:
                reading.require(Linear(first), span.low)
            if span.high and last is not None:
                reading.require(span.high, Linear.of(last) + extra)
    for variable in sorted((v for v in free if v.sort is INTEGER), key=lambda v: v.name):
        is_count = variable.name in letters.SIZES - letters.HORIZONS
        reading.require(Linear(int(is_count)), Linear.of(variable))
    return _strongest([fact for fact in reading.facts if fact.free <= free])


def _strongest(known: Sequence[Term]) -> tuple[Term, ...]:
    """Drop each fact that another implies, as 1 ≤ m does 0 ≤ m."""
    best: dict[object, tuple[int, Term]] = {}
    for fact in known:
        assert isinstance(fact, AtMost)
        gap = Linear.of(fact.right) - Linear.of(fact.left)
        if gap.slopes not in best or gap.constant < best[gap.slopes][0]:
            best[gap.slopes] = (gap.constant, fact)
    return tuple(fact for _, fact in best.values())
