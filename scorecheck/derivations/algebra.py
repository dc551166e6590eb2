"""The two things asked of SymPy on a family: integrals, and whether an expression is 0."""

from collections import defaultdict
from functools import cache

import sympy


class NoClosedForm(Exception):
    """SymPy cannot write a term out on this family."""


def reduced(expression: sympy.Expr) -> sympy.Expr:
    """Return one fraction in lowest terms, in the symbols, exponentials and logarithms that occur."""
    # Logarithms are taken of densities and their ratios, which are positive.
    expression = expression.replace(
        sympy.log, lambda argument: sympy.expand_log(sympy.log(sympy.factor(argument)), force=True)
    )
    expression = expression.replace(
        sympy.exp, lambda argument: sympy.expand_power_exp(sympy.exp(argument.expand()))
    )

    @cache
    def polynomial(node: sympy.Expr) -> sympy.Expr:
        if node.is_Rational:
            return node
        if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
            return node.func(*map(polynomial, node.args))
        base, exponent = node.as_base_exp()
        number, rest = exponent.as_coeff_Mul(rational=True)
        generator = base ** (rest / number.q)
        return names.setdefault(generator, sympy.Dummy()) ** number.p

    names: dict[sympy.Expr, sympy.Dummy] = {}
    rational = polynomial(expression)
    if not names:
        return rational
    field = sympy.QQ.frac_field(*names.values())
    return field.to_sympy(field.from_sympy(rational)).xreplace({name: node for node, name in names.items()})


def is_zero(expression: sympy.Expr) -> bool:
    simple = reduced(expression)
    return bool(simple == 0 or sympy.simplify(simple) == 0)


def integral(integrand: sympy.Expr, variable: sympy.Symbol, over: sympy.Interval) -> sympy.Expr:
    if any(
        power.base.is_Add and power.exp.is_negative and power.has(variable)
        for power in integrand.atoms(sympy.Pow)
    ):
        integrand = reduced(integrand)
    total = sympy.S.Zero
    for exponent, factor in _by_exponent(integrand, variable).items():
        bell = exponent.as_poly(variable)
        whole_line = over == sympy.S.Reals
        if (
            whole_line
            and bell
            and bell.degree() == 2
            and bell.LC().is_negative
            and factor.is_polynomial(variable)
        ):
            total += _gaussian(factor.as_poly(variable), *bell.all_coeffs())
        else:
            total += sympy.integrate(
                factor * sympy.exp(exponent), (variable, over.start, over.end), conds="none"
            )
    if total.has(sympy.Integral):
        raise NoClosedForm
    return total


def _by_exponent(expression: sympy.Expr, variable: sympy.Symbol) -> dict[sympy.Expr, sympy.Expr]:
    """Write the expression as Σ factor · exp(exponent)."""
    if isinstance(expression, sympy.exp):
        return {expression.exp.expand(): sympy.S.One}
    if isinstance(expression, sympy.log):
        return {sympy.S.Zero: sympy.expand_log(expression, force=True)}
    if not expression.has(sympy.exp):
        return {sympy.S.Zero: expression}
    terms: dict[sympy.Expr, sympy.Expr] = defaultdict(int)
    if expression.is_Add:
        for part in expression.args:
            for exponent, factor in _by_exponent(part, variable).items():
                terms[exponent] += factor
        return terms
    if expression.is_Mul:
        head, tail = expression.as_two_terms()
    elif not expression.has(variable):
        return {sympy.S.Zero: expression}
    elif expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        head, tail = expression.base, expression.base ** (expression.exp - 1)
    else:
        raise NoClosedForm
    later = _by_exponent(tail, variable)
    for one, factor in _by_exponent(head, variable).items():
        for other, more in later.items():
            terms[one + other] += factor * more
    return terms


def _gaussian(factor: sympy.Poly, a: sympy.Expr, b: sympy.Expr, c: sympy.Expr) -> sympy.Expr:
    """Return ∫ factor(x) exp(ax² + bx + c) dx by its moments, which `integrate` takes seconds to find."""
    mean, variance = sympy.expand(-b / (2 * a)), -1 / (2 * a)
    moments = [sympy.S.One, mean]
    for order in range(2, max(factor.degree(), 0) + 1):
        moments.append(mean * moments[-1] + (order - 1) * variance * moments[-2])
    mass = sympy.sqrt(2 * sympy.pi * variance) * sympy.exp(sympy.expand(c - b**2 / (4 * a)))
    return mass * sympy.Add(*[weight * moments[order] for (order,), weight in factor.terms()])
