"""Writes a general term out in plain SymPy, on one family and a small world around it."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sympy
from sympy.core.function import AppliedUndef

from scorecheck.derivations.algebra import TOO_LARGE, NoClosedForm, inverse, reduced
from scorecheck.derivations.families import Family
from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.build import paths_of, steps_density
from scorecheck.verify.proof.substitution import subterms

Values = Mapping[t.Var, Any]
STATES = (0, 1)
ENDLESS = "it sums over endless time"
_MOST_VISITS = 200_000


class Path(NamedTuple):
    states: dict[int, Any]
    actions: dict[int, Any]


class Instance:
    """The outcomes and parameters of each density are the family's. Any other space has two members."""

    def __init__(self, family: Family, *terms: t.Term) -> None:
        self.family = family
        nodes = list(subterms(t.Add(terms)))
        functions = {node.function for node in nodes if isinstance(node, t.Apply)}
        self.outcome_spaces = {f.arguments[0] for f in functions if f.outcomes and _has_parameters(f)}
        sorts = [sort for f in functions for sort in f.arguments]
        sorts += [v.sort for node in nodes for v in (*node.bound, *node.free)]
        self.axes = {sort.axis for sort in sorts if isinstance(sort, t.Vectors)}
        self.depth = self.visits = 0
        self.densities: dict[tuple[Any, ...], sympy.Expr] = {}
        """The family's density wherever it was used. The world is a real one only where all are positive."""
        self.rollouts: dict[tuple[Any, ...], Any] = {}
        self.inverses: dict[sympy.ImmutableMatrix, sympy.Matrix] = {}

    def members(self, space: t.Sort) -> Sequence[Any]:
        if space in self.axes:
            return range(len(self.family.parameters))
        if space not in self.outcome_spaces:
            return STATES
        if isinstance(self.family.outcomes, sympy.Interval):
            raise NoClosedForm("it lists the outcomes")
        return self.family.outcomes

    def parameters(self, name: str) -> tuple[sympy.Symbol, ...]:
        """Return symbols like the family's own, for another vector."""
        suffix = name.removeprefix("θ").lstrip("_")
        return tuple(sympy.Symbol(f"{p.name}_{suffix}", **p.assumptions0) for p in self.family.parameters)

    def value(self, term: t.Term, at: Values) -> Any:
        def of(part: t.Term) -> Any:
            return self.value(part, at)

        self.visits += 1
        if self.visits > _MOST_VISITS:
            raise NoClosedForm(TOO_LARGE)
        match term:
            case t.Num(number):
                return sympy.Rational(number)
            case t.Var():
                return at[term]
            case t.Add(parts):
                return sympy.Add(*map(of, parts))
            case t.Mul(parts):
                indicators = [part for part in parts if isinstance(part, t.Same | t.AtMost)]
                return (
                    sympy.S.Zero if any(of(each) == 0 for each in indicators) else sympy.Mul(*map(of, parts))
                )
            case t.Pow(base, exponent):
                return of(base) ** of(exponent)
            case t.Log(argument):
                return sympy.log(of(argument))
            case t.Exp(argument):
                return sympy.exp(of(argument))
            case t.Max(left, right):
                return sympy.Max(of(left), of(right))
            case t.Same(left, right) | t.AtMost(left, right):
                holds = (sympy.Eq if isinstance(term, t.Same) else sympy.Le)(of(left), of(right))
                if holds not in (sympy.true, sympy.false):
                    raise NoClosedForm("it compares symbols")
                return sympy.Integer(bool(holds))
            case t.Apply(function, arguments):
                return sympy.S(self.apply(function, [*map(of, arguments)]))
            case t.Vector(index, body):
                return tuple(self.value(body, {**at, index: each}) for each in self.members(index.sort))
            case t.Entry(whole, index) | t.Item(whole, index):
                return of(whole)[int(of(index))]
            case t.State(path, time):
                return of(path).states[int(of(time))]
            case t.Action(path, time):
                return of(path).actions[int(of(time))]
            case t.Sum(variable, body):
                return self.total(variable.sort, at, lambda each: self.value(body, {**at, variable: each}))
            case t.Series(variable, first, t.Term() as last, body) | t.Product(
                variable, first, t.Term() as last, body
            ):
                each = [
                    self.value(body, {**at, variable: sympy.S(n)}) for n in range(of(first), of(last) + 1)
                ]
                return (sympy.Add if isinstance(term, t.Series) else sympy.Mul)(*each)
            case t.Derivative():
                return self._derivative(term, at)
            case t.Inverse(matrix, row, column):
                return self._inverse(matrix, at)[int(of(row)), int(of(column))]
            case t.Draws():
                return self._draws(term, at, {})
            case t.Rollout(past=None):
                return self._rollout(term, at)
        raise NoClosedForm(ENDLESS if isinstance(term, t.Series) else "it has a term with no SymPy form")

    def apply(self, function: t.Function, arguments: list[Any]) -> Any:
        typed = list(zip(function.arguments, arguments, strict=True))
        outcomes = [value for sort, value in typed if sort in self.outcome_spaces]
        vectors = [value for sort, value in typed if isinstance(sort, t.Vectors)]
        labels = [int(value) for sort, value in typed if _is_label(sort) and sort not in self.outcome_spaces]
        if function.outcomes and function.arguments[0] in self.outcome_spaces:
            theta = vectors[0] if vectors else self.parameters(function.name)
            # The policy differs between states.
            return self._density(outcomes[0], theta, 1 + sum(labels))
        if function.outcomes:
            listed = [] if self.family.continuous else [*map(self.family.outcomes.index, outcomes)]
            chance = sympy.Rational(1, 3 + sum(labels[1:]) + 2 * sum(listed))
            return 1 - chance if labels[0] else chance
        if paths := [value for value in arguments if isinstance(value, Path)]:
            return sum(self._reward("r", [paths[0].states[time]], a) for time, a in paths[0].actions.items())
        if outcomes:
            return self._reward(function.name, labels, outcomes[0])
        name = "_".join([function.name, *map(str, sorted(labels) if function.matrix else labels)])
        coordinates = [int(value) for sort, value in typed if sort in self.axes]
        if len(coordinates) == 1 and vectors:
            # A change of parameters, which keeps their signs and has a Jacobian that is not symmetric.
            return vectors[0][coordinates[0]] * (2 + coordinates[0] * vectors[0][0] ** 2)
        if entries := sympy.flatten(vectors):
            # A cubic, since SymPy cannot compare the mixed derivatives of an undefined function.
            return sum(k * x for k, x in enumerate(entries, 1)) ** 3 + sum(x**2 for x in entries)
        if reals := [value for sort, value in typed if isinstance(sort, t.Reals)]:
            return sympy.Function(name, real=True)(*reals)
        if len(coordinates) == 1:
            return sympy.Symbol(name, **self.family.parameters[coordinates[0]].assumptions0)
        return symbol(name, function.domain)

    def _density(self, outcome: Any, theta: Sequence[sympy.Expr], scale: int) -> sympy.Expr:
        question = (outcome, *theta, scale)
        if question not in self.densities:
            point = {p: scale * own for p, own in zip(self.family.parameters, theta, strict=True)}
            self.densities[question] = self.family.density(outcome).xreplace(point)
        return self.densities[question]

    def _reward(self, name: str, labels: list[int], outcome: Any) -> Any:
        if self.family.reward:
            reward = self.family.reward(outcome)
        else:
            reward = outcome if self.family.continuous else symbol(f"{name}_{outcome}", "real")
        return reward * (1 + sum(labels)) - sum(labels)

    def total(self, sort: t.Sort, at: Values, summand: Callable[[Any], Any]) -> Any:
        if isinstance(sort, t.Paths):

            def from_state(state: Any) -> Any:
                return self._onwards(sort, Path({sort.first: state}, {}), at, summand)

            return reduced(self.total(sort.initial.arguments[0], at, from_state))
        if sort in self.outcome_spaces:
            self.depth += 1
            total = self.family.total(summand, self.depth)
            self.depth -= 1
            return total
        return sympy.Add(*[summand(sympy.S(member)) for member in self.members(sort)])

    def _onwards(self, sort: t.Paths, path: Path, at: Values, summand: Callable[[Path], Any]) -> Any:
        """Sum over the ways to finish a path."""
        if sort.last is None:
            raise NoClosedForm(ENDLESS)
        time = max(path.states)
        states, _, actions = sort.dynamics.arguments

        def longer(extended: Path) -> Any:
            return self._onwards(sort, extended, at, summand)

        if time > self.value(sort.last, at):
            return summand(path)
        if time in path.actions:
            return self.total(states, at, lambda s: longer(Path({**path.states, time + 1: s}, path.actions)))
        return self.total(actions, at, lambda a: longer(Path(path.states, {**path.actions, time: a})))

    def _rollout(self, term: t.Rollout, at: Values) -> Any:
        start = [self.value(part, at) for part in (term.time, term.state, term.action) if part is not None]
        inside = (term.policy.free | term.body.free) - {term.path}
        question = (term, *start, frozenset((variable, at[variable]) for variable in inside))
        if question not in self.rollouts:
            self.rollouts[question] = self._run(term, at)
        return self.rollouts[question]

    def _run(self, term: t.Rollout, at: Values) -> Any:
        sort, time = paths_of(term.path), int(self.value(term.time, at))
        start = Path({time: self.value(term.state, at)}, {})
        now = t.Num(time)  # type: ignore[arg-type]
        weight = steps_density(term.path, term.policy, now)
        if term.action is not None:
            start.actions[time] = self.value(term.action, at)
            after = t.Add((now, t.ONE))
            move = (t.State(term.path, after), t.State(term.path, now), t.Action(term.path, now))
            weight = t.Mul((t.Apply(sort.dynamics, move), steps_density(term.path, term.policy, after)))
        summand = t.Mul((weight, term.body))
        return reduced(
            self._onwards(sort, start, at, lambda path: self.value(summand, {**at, term.path: path}))
        )

    def _draws(self, term: t.Draws, at: Values, drawn: dict[int, Any]) -> Any:
        sort = term.batch.sort
        assert isinstance(sort, t.Batches)
        number = sort.first + len(drawn)
        if number > self.value(sort.last, at):
            return self.value(term.body, {**at, term.batch: drawn})

        def weighted(sample: Any) -> Any:
            given = dict(zip(term.law.variables, (sympy.S(number), sample), strict=True))
            return self.value(term.law.body, {**at, **given}) * self._draws(
                term, at, {**drawn, number: sample}
            )

        return self.total(sort.of, at, weighted)

    def _derivative(self, term: t.Derivative, at: Values) -> Any:
        point = self.value(term.at, at)
        index = None if term.index is None else int(self.value(term.index, at))
        known = {"real": True} if index is None else self.family.parameters[index].assumptions0
        # One symbol for each depth of nesting, so that SymPy's cache sees the same derivative again.
        moving = sympy.Symbol(f"#{self.depth}", **known)
        moved = moving if index is None else (*point[:index], moving, *point[index + 1 :])
        self.depth += 1
        body = self.value(term.body, {**at, term.variable: moved})
        self.depth -= 1
        return _slope(body, moving, point if index is None else point[index])

    def _inverse(self, matrix: t.Lambda, at: Values) -> sympy.Matrix:
        row, column = matrix.variables
        members = [*map(sympy.S, self.members(row.sort))]
        entries = sympy.ImmutableMatrix(
            [[self.value(matrix.body, {**at, row: i, column: j}) for j in members] for i in members]
        )
        if entries not in self.inverses:
            self.inverses[entries] = self.inverse(entries)
        return self.inverses[entries]

    inverse = staticmethod(inverse)


@lru_cache(maxsize=1024)
def _slope(body: sympy.Expr, moving: sympy.Symbol, point: sympy.Expr) -> sympy.Expr:
    return (
        body.diff(moving).subs(moving, point)
        if body.atoms(AppliedUndef)
        else body.diff(moving).xreplace({moving: point})
    )


def symbol(name: str, domain: t.Domain) -> sympy.Symbol:
    return sympy.Symbol(name, **{"positive" if domain == "unit" else domain: True})


def _has_parameters(function: t.Function) -> bool:
    return any(isinstance(sort, t.Vectors) for sort in function.arguments)


def _is_label(sort: t.Sort) -> bool:
    return isinstance(sort, t.Space | t.Integers)
