"""Repeats a proved step in plain SymPy on one family, without the kernel."""

from collections.abc import Callable
from itertools import count, product
from typing import Any

import sympy

from scorecheck.derivations.algebra import NoClosedForm, inverse, is_zero, reduced
from scorecheck.derivations.families import Family
from scorecheck.derivations.instances import Instance, Path, symbol
from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.substitution import subterms
from scorecheck.verify.statements import Statement


def reproduce(statement: Statement, family: Family) -> tuple[str, Callable[[], Any] | None]:
    """Return what came of it in a sentence, and a function that gives the right side's closed form."""
    world = World(statement, family)
    if not world.instance.outcome_spaces or statement.relation not in "=≈":
        return "", None
    try:
        left, right = world.sides()
        if not all(map(is_zero, left - right)):
            return f"SymPy could not simplify the difference on the {family.name} family.", None
    except NoClosedForm:
        return f"SymPy has no closed form for it on the {family.name} family.", None
    # A value that depends on the world's made-up dynamics or samples says nothing about the family.
    general = not any(isinstance(node, t.State | t.Item) for node in subterms(statement.right.term))
    return f"SymPy reproduces it on the {family.name} family.", (lambda: _tidy(right)) if general else None


def equation(statement: Statement, family: Family) -> Any:
    """Return an equality as an unevaluated `Eq`, or None if SymPy cannot write it out."""
    if statement.relation != "=" or statement.left.optimum or statement.right.optimum:
        return None
    try:
        return sympy.Eq(*map(_plain, World(statement, family).sides()), evaluate=False)
    except NoClosedForm:
        return None


def _plain(matrix: sympy.Matrix) -> Any:
    return matrix[0] if len(matrix) == 1 else sympy.ImmutableMatrix(matrix)


def _tidy(matrix: sympy.Matrix) -> Any:
    return _plain(matrix.applyfunc(reduced))


class World:
    """Gives each free variable of a statement a value: two steps, two samples, and symbols for the rest."""

    def __init__(self, statement: Statement, family: Family) -> None:
        self.statement, self.family = statement, family
        self.whole = t.Add((statement.left.term, statement.right.term, *statement.facts))
        self.instance = Instance(family, self.whole)
        self.turn = count()

    def sides(self) -> tuple[sympy.Matrix, sympy.Matrix]:
        statement, at = self.statement, self.values()
        right = self.entries(statement.right.term, at)
        if optimum := statement.left.optimum:
            if optimum.constraint or not optimum.argument:
                raise NoClosedForm
            return self._optimiser(optimum.variable, at), right
        left = self.entries(statement.left.term, at)
        if statement.relation == "=":
            return left, right
        small = [each for variable in statement.small for each in sympy.flatten([at[variable]])]
        if not small or not right[0].is_polynomial(*small):
            raise NoClosedForm
        return left.applyfunc(
            lambda entry: _taylor(entry, small, sympy.total_degree(right[0], *small))
        ), right

    def entries(self, term: t.Term, at: dict[t.Var, Any]) -> sympy.Matrix:
        """Return the term's value at each of the statement's indices, as a column or a square."""
        indices = self.indices()
        points = product(*[map(sympy.S, self.instance.members(index.sort)) for index in indices])
        flat = [self.instance.value(term, at | dict(zip(indices, point, strict=True))) for point in points]
        rows = len(self.family.parameters) if indices else 1
        return sympy.Matrix(rows, len(flat) // rows, flat)

    def indices(self) -> list[t.Var]:
        others = sorted((v for v in self.whole.free if v.sort in self.instance.axes), key=lambda v: v.name)
        return list(dict.fromkeys([*self.statement.indices, *others]))

    def _optimiser(self, variable: t.Var, at: dict[t.Var, Any]) -> sympy.Matrix:
        unknowns = sympy.flatten([at[variable]])
        objectives = self.entries(self.statement.left.term, at)
        optimisers = []
        for objective in objectives[:1] if isinstance(variable.sort, t.Vectors) else objectives:
            slopes = sympy.Matrix([objective]).jacobian(unknowns)
            start = slopes.T.xreplace(dict.fromkeys(unknowns, sympy.S.Zero))
            optimisers += list(-inverse(slopes.jacobian(unknowns)) * start)
        return sympy.Matrix(optimisers)

    def values(self) -> dict[t.Var, Any]:
        free = sorted(self.whole.free, key=lambda variable: variable.name)
        at = self._integers()
        differentiated = {node.variable for node in subterms(self.whole) if isinstance(node, t.Derivative)}
        vectors = [variable for variable in free if isinstance(variable.sort, t.Vectors)]
        theta = min(vectors, key=lambda v: (v.name != "θ", v not in differentiated), default=None)
        for variable in free:
            if variable is theta:
                at[variable] = tuple(self.family.parameters)
            elif variable not in at:
                at[variable] = self._example(variable.name, variable.sort, at)
        return at

    def _integers(self) -> dict[t.Var, Any]:
        sorts = {v.sort for node in subterms(self.whole) for v in (*node.bound, *node.free)}
        sorts |= {sort.of for sort in sorts if isinstance(sort, t.Batches)}
        lasts = {
            sort.last: sort.first + 1 for sort in sorts if isinstance(sort, t.Paths | t.Batches) and sort.last
        }
        free = self.whole.free.union(*(last.free for last in lasts))
        names = sorted((v for v in free if v.sort is t.INTEGER), key=lambda variable: variable.name)
        for chosen in product(*[(lasts.get(name, 1), 2, 0) for name in names]):
            at = dict(zip(names, map(sympy.S, chosen), strict=True))
            if all(self.instance.value(fact, at) for fact in self.statement.facts):
                return at
        raise NoClosedForm

    def _example(self, name: str, sort: t.Sort, at: dict[t.Var, Any]) -> Any:
        if isinstance(sort, t.Reals):
            return symbol(name, sort.domain)
        if isinstance(sort, t.Vectors):
            return self.instance.parameters(name)
        if isinstance(sort, t.Paths | t.Batches):
            if sort.last is None:
                raise NoClosedForm
            places = range(sort.first, self.instance.value(sort.last, at) + 1)
            if isinstance(sort, t.Batches):
                return {place: self._example(f"{name}{place}", sort.of, at) for place in places}
            states, _, actions = sort.dynamics.arguments
            return Path(
                {time: self._example(name, states, at) for time in (*places, places.stop)},
                {time: self._example(f"a{time}_{name}", actions, at) for time in places},
            )
        if sort in self.instance.outcome_spaces and self.family.continuous:
            return symbol(name, "real")
        members = self.instance.members(sort)
        return sympy.S(members[next(self.turn) * 2 // 3 % len(members)])


def _taylor(expression: sympy.Expr, small: list[sympy.Symbol], order: int) -> sympy.Expr:
    scale = sympy.Dummy(real=True)
    along = expression.xreplace({each: scale * each for each in small})
    terms = [
        along.diff(scale, k).xreplace({scale: sympy.S.Zero}) / sympy.factorial(k) for k in range(order + 1)
    ]
    return sympy.Add(*terms)
