"""Scalars, vectors and matrices as terms with free indices, and the algebra of their shapes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from scorecheck.verify.proof import build
from scorecheck.verify.proof.substitution import rebuild, substitute
from scorecheck.verify.proof.terms import (
    REAL,
    ZERO,
    Action,
    Batches,
    Entry,
    Inverse,
    Item,
    Lambda,
    Same,
    Sort,
    Space,
    State,
    Sum,
    Term,
    Var,
    Vector,
    Vectors,
)
from scorecheck.verify.reader.problems import IllFormed

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


@dataclass(frozen=True)
class Value:
    term: Term
    row: Var | None = None
    column: Var | None = None
    guess: str | None = None
    """The symbol that would make this a vector or a matrix, had it not been taken for a number."""

    @property
    def indices(self) -> tuple[Var, ...]:
        return tuple(index for index in (self.row, self.column) if index)

    @property
    def shape(self) -> str:
        return ("a number", "a vector", "a matrix")[len(self.indices)]

    def map(self, change: Callable[[Term], Term]) -> Value:
        return replace(self, term=change(self.term))


class Clash(IllFormed):
    """Shapes that do not fit. If a value is a guess, the guess may be what is wrong.

    With no values, the author may mean something entry by entry, and is not to be alarmed.
    """

    def __init__(self, message: str, *values: Value, is_product: bool = False) -> None:
        super().__init__(message, code="shape-clash")
        self.values, self.is_product = values, is_product


def row_index(axis: Space) -> Var:
    return Var("ι", axis)


def column_index(axis: Space) -> Var:
    return Var("κ", axis)


def axis_of(index: Var) -> Space:
    assert isinstance(index.sort, Space)
    return index.sort


def fresh(name: str, sort: Sort, taken: Collection[Var]) -> Var:
    """Return a variable unlike those taken. It is numbered, because a prime may be the author's own."""
    variable, count = Var(name, sort), 1
    while variable in taken:
        count += 1
        variable = Var(name + str(count).translate(_SUBSCRIPTS), sort)
    return variable


def sort_of(term: Term) -> Sort:
    match term:
        case Var(_, sort):
            return sort
        case Vector(index, _):
            return Vectors(axis_of(index))
        case Item(Var(_, Batches(of, _, _)), _):
            return of
        case State(path, _) | Action(path, _):
            return build.paths_of(path).dynamics.arguments[2 if isinstance(term, Action) else 0]
    return REAL


def of_vector(vector: Term) -> Value:
    """Return a variable, real or vector, or a `Vector` as a value."""
    sort = sort_of(vector)
    if not isinstance(sort, Vectors):
        return Value(vector)
    row = row_index(sort.axis)
    return Value(vector.body if isinstance(vector, Vector) else Entry(vector, row), row)


def as_argument(value: Value) -> Term:
    """Return a number or vector as one term."""
    if len(value.indices) == 2:
        raise Clash("A matrix is no argument of a function.")
    if not value.indices:
        return value.term
    value = as_column(value)
    assert value.row
    if isinstance(value.term, Entry) and value.term.index is value.row:
        return value.term.vector
    return Vector(value.row, value.term)


def transpose(value: Value) -> Value:
    if not value.indices:
        return value
    axis = axis_of(value.indices[0])
    row, column = row_index(axis), column_index(axis)
    swapped = substitute(value.term, {row: column, column: row})
    return Value(swapped, value.column and row, value.row and column)


def as_column(value: Value) -> Value:
    return transpose(value) if value.column and not value.row else value


def alike(left: Value, right: Value, doing: str) -> tuple[Value, Value]:
    """Return two values in one shape. 0 has every shape, and a row may stand for a column."""
    if left.term is ZERO and not left.indices:
        return Value(ZERO, right.row, right.column), right
    if right.term is ZERO and not right.indices:
        return left, Value(ZERO, left.row, left.column)
    if len(left.indices) != len(right.indices):
        raise Clash(f"{left.shape.capitalize()} {doing} {right.shape}.", left, right)
    return left, right if left.indices == right.indices else transpose(right)


def plus(left: Value, right: Value) -> Value:
    left, right = alike(left, right, "is added to")
    return Value(build.add(left.term, right.term), left.row, left.column, left.guess or right.guess)


def scaled(left: Value, right: Value) -> Value:
    """Return the product entry by entry, or the outer product of a column and a row."""
    return Value(
        build.mul(left.term, right.term),
        left.row or right.row,
        left.column or right.column,
        None if left.indices or right.indices else right.guess or left.guess,
    )


def contracted(left: Value, right: Value) -> Value:
    """Return the matrix product of a value with columns and one with rows."""
    assert left.column and right.row
    inner = fresh("ν", left.column.sort, left.term.free | right.term.free)
    body = build.mul(substitute(left.term, {left.column: inner}), substitute(right.term, {right.row: inner}))
    return Value(Sum(inner, body), left.row, right.column)


def dot(left: Value, right: Value) -> Value:
    return contracted(transpose(as_column(left)), as_column(right))


def identity(axis: Space) -> Value:
    row, column = row_index(axis), column_index(axis)
    return Value(Same(row, column), row, column)


def inverse(matrix: Value) -> Value:
    assert matrix.row and matrix.column
    entries = Lambda((matrix.row, matrix.column), matrix.term)
    return Value(Inverse(entries, matrix.row, matrix.column), matrix.row, matrix.column)


def trace(matrix: Value) -> Value:
    assert matrix.row and matrix.column
    return Value(Sum(matrix.row, substitute(matrix.term, {matrix.column: matrix.row})))


def replace_parts(term: Term, parts: Mapping[Term, Term]) -> Term:
    """Replace whole subterms, such as s_t, wherever their variables are free. The caller avoids capture."""
    parts = {part: value for part, value in parts.items() if part.free <= term.free}
    if not parts:
        return term
    if term in parts:
        return parts[term]
    inside = {part: value for part, value in parts.items() if part.free.isdisjoint(term.bound)}
    return rebuild(term, lambda field, child: replace_parts(child, inside if field == "body" else parts))
