"""Families of densities on which the identities are reproduced."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from scorecheck.derivations.algebra import NoClosedForm, integral, is_zero
from scorecheck.errors import ScorecheckError, require_known


@dataclass(frozen=True)
class Family:
    """A smooth, positive density with parameters, and a reward.

    Attributes:
        parameters: SymPy symbols, one for each coordinate of θ.
        outcomes: a list of numbers, or a SymPy `Interval`.
        density: takes an outcome, and returns a SymPy expression in the parameters.
        reward: takes an outcome. By default a listed outcome has a symbol, and a real one is its reward.
    """

    name: str
    parameters: Sequence[sympy.Symbol]
    outcomes: Sequence[Any] | sympy.Interval
    density: Callable[[Any], Any]
    reward: Callable[[Any], Any] | None = None

    @property
    def continuous(self) -> bool:
        return isinstance(self.outcomes, sympy.Interval)

    def total(self, summand: Callable[[sympy.Expr], sympy.Expr]) -> sympy.Expr:
        """Return the sum or integral over all outcomes."""
        if isinstance(self.outcomes, sympy.Interval):
            outcome = sympy.Dummy("x", real=True, **({"positive": True} if self.outcomes.start >= 0 else {}))
            return integral(summand(outcome), outcome, self.outcomes)
        return sympy.Add(*[summand(sympy.S(outcome)) for outcome in self.outcomes])


def logistic() -> Family:
    theta = sympy.Symbol("θ", real=True)
    return Family("logistic", [theta], [0, 1], lambda a: sympy.exp(theta * a) / (1 + sympy.exp(theta)))


def softmax() -> Family:
    """Three outcomes. The last logit is 0, since with three free logits the Fisher matrix is singular."""
    logits = sympy.symbols("θ1 θ2", real=True)
    weights = [*map(sympy.exp, logits), sympy.S.One]
    return Family("softmax", logits, [0, 1, 2], lambda a: weights[a] / sum(weights))


def gaussian() -> Family:
    """The parameter is the mean, and the reward is -a²."""
    mean, std = sympy.Symbol("μ", real=True), sympy.Symbol("σ", positive=True)

    def density(a: sympy.Expr) -> sympy.Expr:
        return sympy.exp(-((a - mean) ** 2) / (2 * std**2)) / (std * sympy.sqrt(2 * sympy.pi))

    return Family("gaussian", [mean], sympy.Interval(-sympy.oo, sympy.oo), density, lambda a: -(a**2))


def arbitrary() -> Family:
    """Three outcomes, whose probabilities are undefined functions of two parameters."""
    parameters = sympy.symbols("θ1 θ2", real=True)
    first, second = (sympy.Function(name, positive=True)(*parameters) for name in ("p0", "p1"))
    return Family("arbitrary", parameters, [0, 1, 2], lambda a: (first, second, 1 - first - second)[a])


FAMILIES = {"logistic": logistic, "softmax": softmax, "gaussian": gaussian}


def resolve(family: object) -> Family:
    """Return the family of that name, or the user's own once it is shown to be one."""
    if isinstance(family, str):
        require_known("family", family, FAMILIES)
        return FAMILIES[family]()
    if not isinstance(family, Family):
        raise ScorecheckError(f"A family is a name or a scorecheck.derivations.Family, not {family!r}.")
    if not family.parameters or not all(isinstance(each, sympy.Symbol) for each in family.parameters):
        raise ScorecheckError(f"The parameters of {family.name} must be a list of SymPy symbols.")
    try:
        mass = family.total(lambda outcome: sympy.S(family.density(outcome)))
    except NoClosedForm:
        raise ScorecheckError(f"SymPy could not integrate the density of {family.name}.") from None
    if not is_zero(mass - 1):
        raise ScorecheckError(f"The density of {family.name} must sum to 1, and sums to {mass}.")
    return family
