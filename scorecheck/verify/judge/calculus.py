"""Terms that treat a real variable and a vector variable alike."""

from collections.abc import Callable

from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.substitution import subterms, unused


def fresh(name: str, sort: t.Sort, *terms: t.Term) -> t.Var:
    """Return a variable that occurs in none of the terms, and whose mark keeps it out of any hypothesis."""
    names = {node.name for term in terms for node in subterms(term) if isinstance(node, t.Var)}
    return unused(t.Var(f"{name}°", sort), {t.Var(taken, sort) for taken in names})


def fresh_index(like: t.Var, name: str, *terms: t.Term) -> t.Var | None:
    """Return a new index of the vector's entries, or None for a real variable."""
    return fresh(name, like.sort.axis, *terms) if isinstance(like.sort, t.Vectors) else None


def entry(value: t.Term, index: t.Var | None) -> t.Term:
    return value if index is None else t.Entry(value, index)


def over(index: t.Var | None, body: t.Term) -> t.Term:
    return body if index is None else t.Sum(index, body)


def entrywise(like: t.Var, build: Callable[..., t.Term], *operands: t.Term) -> t.Term:
    """Return the value, of the variable's sort, whose entries `build` makes from the operands' entries."""
    index = fresh_index(like, "ι", *operands)
    body = build(*(entry(operand, index) for operand in operands))
    return body if index is None else t.Vector(index, body)
