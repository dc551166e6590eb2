"""Algebra on a family: fractions in lowest terms, inverses and integrals."""

from collections import defaultdict
from functools import cache

import sympy
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx


class NoClosedForm(Exception):
    """SymPy cannot write a term out on this family."""


def reduced(expression: sympy.Expr) -> sympy.Expr:
    """Return one factored fraction in the symbols, exponentials and logarithms that occur."""
    # Logarithms are taken of densities and their ratios, which are positive.
    expression = expression.replace(sympy.log, _split_logarithm).replace(sympy.exp, _split_exponential)
    names: dict[sympy.Expr, sympy.Dummy] = {}

    @cache
    def rational(node: sympy.Expr) -> sympy.Expr:
        if node.is_Rational:
            return node
        if _is_arithmetic(node):
            return node.func(*map(rational, node.args))
        base, exponent = node.as_base_exp()
        number, rest = exponent.as_coeff_Mul(rational=True)
        return names.setdefault(base ** (rest / number.q), sympy.Dummy()) ** number.p

    quotient = rational(expression)
    if not names:
        return quotient
    top, bottom = (_factored(part, list(names)) for part in _fraction(quotient, list(names.values())))
    return top / bottom


@cache
def _split_logarithm(argument: sympy.Expr) -> sympy.Expr:
    return sympy.expand_log(sympy.log(sympy.factor(argument)), force=True)


@cache
def _split_exponential(argument: sympy.Expr) -> sympy.Expr:
    return sympy.expand_power_exp(sympy.exp(argument.expand()))


def _is_arithmetic(node: sympy.Expr) -> bool:
    return bool(node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer))


def _fraction(quotient: sympy.Expr, symbols: list[sympy.Dummy]) -> tuple[fmpq_mpoly, fmpq_mpoly]:
    """Return the numerator and denominator in lowest terms. `sympy.cancel` spends minutes on these gcds."""
    ring = fmpq_mpoly_ctx.get(("x", len(symbols)), "lex")
    generators, one = dict(zip(symbols, ring.gens(), strict=True)), ring.constant(1)

    @cache
    def visit(node: sympy.Expr) -> tuple[fmpq_mpoly, fmpq_mpoly]:
        if not _is_arithmetic(node):
            return generators[node] if node.is_Symbol else ring.constant(fmpq(node.p, node.q)), one
        if node.is_Pow:
            top, bottom = visit(node.base)[:: 1 if node.exp > 0 else -1]
            if not bottom:
                raise NoClosedForm
            return top ** abs(int(node.exp)), bottom ** abs(int(node.exp))
        top, bottom = visit(node.args[0])
        for over, under in map(visit, node.args[1:]):
            top, bottom = top * over if node.is_Mul else top * under + over * bottom, bottom * under
            common = top.gcd(bottom)
            top, bottom = top / common, bottom / common
        return top, bottom

    return visit(quotient)


def _factored(polynomial: fmpq_mpoly, generators: list[sympy.Expr]) -> sympy.Expr:
    def expression(factor: fmpq_mpoly) -> sympy.Expr:
        return sympy.Add(
            *[
                sympy.Mul(sympy.Rational(str(weight)), *map(sympy.Pow, generators, map(int, powers)))
                for powers, weight in factor.terms()
            ]
        )

    number, factors = polynomial.factor()
    return sympy.Mul(sympy.Rational(str(number)), *[expression(factor) ** times for factor, times in factors])


def inverse(matrix: sympy.Matrix) -> sympy.Matrix:
    """Invert a matrix of placeholders and fill it in, since `inv` simplifies at every step."""
    blank = sympy.Matrix(*matrix.shape, lambda *_: sympy.Dummy())
    entries = dict(zip(blank, map(reduced, matrix), strict=True))
    return (blank.adjugate() / blank.det()).xreplace(entries).applyfunc(reduced)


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
