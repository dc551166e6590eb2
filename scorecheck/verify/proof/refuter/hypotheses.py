"""Bending a model until it satisfies a claim's hypotheses."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product

from flint import arb, fmpq, fmpq_mat

from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.build import sub
from scorecheck.verify.proof.refuter import numbers
from scorecheck.verify.proof.refuter.evaluation import Evaluator
from scorecheck.verify.proof.refuter.model import Value, Values
from scorecheck.verify.proof.refuter.numbers import Number, Undefined
from scorecheck.verify.proof.refuter.vocabulary import Vocabulary, is_integer, is_smooth, variable_order

Symbol = t.Var | t.Function
Equation = tuple[t.Term, t.Term]


def each_setting(evaluator: Evaluator, variables: Iterable[t.Var]) -> Iterator[Values]:
    """Yield the free variables' values, with every choice for those given that have finitely many."""
    finite = [v for v in sorted(variables, key=variable_order) if isinstance(v.sort, t.Space | t.Paths)]
    for choice in product(*(evaluator.members(variable.sort) for variable in finite)):
        evaluator.spend(1)
        yield evaluator.values | dict(zip(finite, choice, strict=True))


def _symbols(term: t.Term) -> list[Symbol]:
    return [*sorted(term.free, key=variable_order), *Vocabulary([term]).functions]


def _definition(name: t.Term, body: t.Term) -> tuple[Symbol, t.Term] | None:
    match name:
        case t.Var(_, t.Reals() | t.Vectors()):
            return name, body
        case t.Entry(t.Var() as vector, t.Var() as index):
            return vector, t.Vector(index, body)
        case t.Apply(function, arguments) if not function.matrix:
            variables = tuple(argument for argument in arguments if isinstance(argument, t.Var))
            if len(set(variables)) == len(arguments):
                return function, t.Lambda(variables, body)
    return None


def _residual(left: t.Term, right: t.Term) -> t.Term:
    sort = t.Vectors(left.index.sort) if isinstance(left, t.Vector) else getattr(left, "sort", None)  # type: ignore[arg-type]
    if isinstance(sort, t.Vectors):
        index = t.Var("#", sort.axis)
        return sub(t.Entry(left, index), t.Entry(right, index))
    return sub(left, right)


def as_facts(equations: Sequence[Equation]) -> list[t.Term]:
    """Return those that only fix integers, such as m = 1. They choose a model's sizes."""
    pairs = [t.Same(*pair) for pair in equations]
    return [pair for pair in pairs if pair.free and all(map(is_integer, (pair.left, pair.right)))]


class Hypotheses:
    """Definitions hold by construction. Other equations are solved, exactly, for a symbol in them.

    An author may mean an equation for every outcome and index, so it is made to hold for all of them.
    """

    def __init__(self, equations: Sequence[Equation]) -> None:
        self.definitions: dict[Symbol, t.Term] = {}
        self.residuals: list[t.Term] = []
        for left, right in equations:
            for name, body in ((left, right), (right, left)):
                found = _definition(name, body)
                if found and found[0] not in self.definitions and found[0] not in self._reach(found[1]):
                    self.definitions[found[0]] = found[1]
                    break
            else:
                self.residuals.append(_residual(left, right))

    def _reach(self, term: t.Term) -> list[Symbol]:
        """Return the symbols that the term depends on, through definitions too."""
        symbols = _symbols(term)
        for symbol in symbols:
            if symbol in self.definitions:
                symbols.extend(s for s in _symbols(self.definitions[symbol]) if s not in symbols)
        return symbols

    def impose(self, evaluator: Evaluator, *, exactly: bool) -> None:
        """Change the model so that all hold, or raise `Undefined`. Unless `exactly`, 25 decimals will do."""
        evaluator.shifts.clear()
        evaluator.definitions = {
            symbol: body
            for symbol, body in self.definitions.items()
            if isinstance(symbol, t.Function) and isinstance(body, t.Lambda)
        }
        self._define(evaluator)
        for count, residual in enumerate(self.residuals, 1):
            gaps = self._gaps(evaluator, count)
            if all(numbers.is_zero(gap) if exactly else not numbers.compare(gap, 0) for gap in gaps):
                continue
            unknowns = [s for s in self._reach(residual) if s not in self.definitions and _adjustable(s)]
            if not any(self._solve(evaluator, unknown, count, gaps) for unknown in unknowns):
                raise Undefined
        for variable, value in evaluator.values.items():
            if isinstance(variable.sort, t.Reals) and not numbers.in_domain(value, variable.sort.domain):
                raise Undefined

    def _define(self, evaluator: Evaluator) -> None:
        evaluator.forget()
        # A definition reaches more symbols than any that it depends on.
        for symbol, body in sorted(self.definitions.items(), key=lambda pair: len(self._reach(pair[1]))):
            if isinstance(symbol, t.Var):
                evaluator.values[symbol] = evaluator.value(body, evaluator.values)
                evaluator.forget()

    def _gaps(self, evaluator: Evaluator, count: int) -> list[Number]:
        return [
            evaluator.value(residual, values)
            for residual in self.residuals[:count]
            for values in each_setting(evaluator, residual.free)
        ]

    def _solve(self, evaluator: Evaluator, unknown: Symbol, count: int, gaps: list[Number]) -> bool:
        """Take the equations to be linear in the unknown, and keep the solution if it is exact."""
        values, shifts = dict(evaluator.values), dict(evaluator.shifts)
        places: list[Value]
        if isinstance(unknown, t.Function):
            places = list(evaluator.used.get(unknown, ()))
        else:
            places = list(values[unknown]) if isinstance(unknown.sort, t.Vectors) else [None]

        def move(steps: dict[Value, Number]) -> list[Number]:
            evaluator.values, evaluator.shifts = dict(values), dict(shifts)
            for place, step in steps.items():
                if isinstance(unknown, t.Function):
                    evaluator.shifts[unknown, place] = shifts.get((unknown, place), 0) + step
                elif place is None:
                    evaluator.values[unknown] += step
                else:
                    vector = evaluator.values[unknown]
                    evaluator.values[unknown] = vector | {place: vector[place] + step}
            self._define(evaluator)
            return self._gaps(evaluator, count)

        with suppress(Undefined):
            columns = [
                [new - old for new, old in zip(move({place: 1}), gaps, strict=True)] for place in places
            ]
            steps = _linear_solution(columns, [-gap for gap in gaps])
            if all(map(numbers.is_zero, move({places[column]: step for column, step in steps.items()}))):
                domain = getattr(getattr(unknown, "sort", None), "domain", "real")
                if isinstance(unknown, t.Function) or numbers.in_domain(evaluator.values[unknown], domain):
                    return True
        move({})
        return False


def _adjustable(symbol: Symbol) -> bool:
    if isinstance(symbol, t.Var):
        return is_smooth(symbol.sort)
    return not symbol.outcomes and symbol.matrix != "positive-definite"


def _linear_solution(columns: list[list[Number]], target: list[Number]) -> dict[int, fmpq]:
    rows = [list(row) for row in zip(*columns, target, strict=True)]
    if any(isinstance(entry, arb) for row in rows for entry in row):
        raise Undefined
    reduced, rank = fmpq_mat(rows).rref()
    solution = {}
    for row in reduced.tolist()[:rank]:
        pivot = next(column for column, entry in enumerate(row) if entry)
        if pivot == len(columns):
            raise Undefined
        solution[pivot] = row[-1]
    return solution
