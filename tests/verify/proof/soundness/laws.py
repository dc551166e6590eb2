"""Textbook laws, filled with random terms. Each returns two sides, and perhaps a relation."""

from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.build import add, derivative, div, mul, neg, path_mean, power, sub, value
from scorecheck.verify.proof.substitution import call, substitute
from tests.verify.proof.refuter import symbols as y
from tests.verify.proof.refuter.symbols import T, gamma, m, theta, time
from tests.verify.proof.soundness.generator import OTHER_POLICY, THEMES

LAWS = {theme: [] for theme in THEMES}
# The generator never uses these names, so a law may bind them around any term.
own_x, own_y = t.Var("x′", y.X), t.Var("y′", y.X)
own_k, own_l = t.Var("k′", t.INTEGER), t.Var("l′", t.INTEGER)
own_i, own_s, own_a = t.Var("i′", y.D), t.Var("s′", y.S), t.Var("a′", y.A)


def law(*themes):
    def register(function):
        for theme in themes or THEMES:
            LAWS[theme].append(function)
        return function

    return register


@law()
def distributes(g):
    a, b, c = g.real(1), g.real(1), g.real(0)
    return mul(add(a, b), sub(c, a)), add(mul(c, a), mul(b, c), neg(power(a, 2)), neg(mul(a, b)))


@law()
def product_rule(g):
    a, b = g.real(1), g.real(1)
    whole = g.differentiated(mul(a, b), ())

    def slope(part):
        return t.Derivative(whole.variable, part, whole.at, whole.index)

    def there(part):
        return substitute(part, {whole.variable: whole.at})

    return whole, add(mul(slope(a), there(b)), mul(there(a), slope(b)))


@law("algebra", "outcomes", "integers")
def logarithms(g):
    a, b = g.positive(1, ()), g.positive(1, ())
    return g.pick(
        [
            (t.Log(div(a, b)), sub(t.Log(a), t.Log(b))),
            (t.Exp(mul(2, t.Log(a))), power(a, 2)),
            (t.Log(a), sub(a, 1), "≤"),
            (add(div(1, a), div(1, b)), div(add(a, b), mul(a, b))),
        ]
    )


@law("algebra", "outcomes", "signs")
def maxima(g):
    a, b = g.real(1), g.real(1)
    return g.pick(
        [
            (t.Max(a, b), t.Max(b, a)),
            (sub(t.Max(a, b), t.Max(neg(a), neg(b))), add(a, b)),
            (a, t.Max(b, a), "≤"),
            (mul(gamma, t.Max(a, b)), t.Max(mul(gamma, a), mul(gamma, b))),
            (add(1, a), t.Exp(a), "≤"),
            (t.ZERO, mul(g.positive(0, ()), power(a, 2)), "≤"),
        ]
    )


@law("outcomes")
def convexity(g):
    density, a, b = g.density(own_x), g.real(g.pick((0, 1)), (own_x,)), g.real(0)

    def mean(body):
        return t.Sum(own_x, mul(density, body))

    return *g.pick(
        [
            (power(mean(a), 2), mean(power(a, 2))),
            (t.Exp(mean(a)), mean(t.Exp(a))),
            (mean(a), t.Log(mean(t.Exp(a)))),
            (mul(2, b, mean(a)), add(power(b, 2), mean(power(a, 2)))),
        ]
    ), "≤"


@law("outcomes")
def score_function(g):
    body = substitute(g.real(2, (own_x,)), {theta: y.old})
    density = y.P(own_x, theta)
    return derivative(t.Sum(own_x, mul(density, body)), theta, y.j), t.Sum(
        own_x, mul(density, y.score(own_x), body)
    )


@law("outcomes")
def sums(g):
    body, constant, density = g.real(1, (own_x, own_y)), g.real(1), g.density(own_x)
    return g.pick(
        [
            (t.Sum(own_x, t.Sum(own_y, body)), t.Sum(own_y, t.Sum(own_x, body))),
            (t.Sum(own_x, mul(t.Same(own_x, own_y), body)), substitute(body, {own_x: own_y})),
            (t.Sum(own_x, mul(density, constant)), constant),
            (t.Sum(own_x, mul(y.P(own_x, theta), y.score(own_x), constant)), t.ZERO),
            (t.ZERO, t.Sum(own_x, mul(density, t.Log(div(density, g.density(own_x))))), "≤"),
        ]
    )


@law("integers")
def series(g):
    body, rate = g.real(1, (own_k,)), g.positive(1, (own_k,))
    pair, shift = g.real(1, (own_k, own_l)), g.pick((t.ONE, time))
    g.facts = (t.AtMost(t.ZERO, time), t.AtMost(time, T))

    def at(position, term=body):
        return substitute(term, {own_k: position})

    def total(first, last, term=body, variable=own_k):
        return t.Series(variable, first, last, term)

    whole, factors = total(t.ZERO, T), t.Product(own_k, t.ZERO, T, rate)
    return g.pick(
        [
            (whole, add(total(t.ZERO, sub(time, 1)), total(time, T))),
            (whole, add(at(t.ZERO), total(t.ONE, T))),
            (whole, total(shift, add(T, shift), at(sub(own_k, shift)))),
            (whole, total(t.ZERO, T, at(sub(T, own_k)))),
            (total(time, T, sub(at(add(own_k, 1)), body)), sub(at(add(T, 1)), at(time))),
            (
                total(t.ZERO, T, total(own_k, T, pair, own_l)),
                total(t.ZERO, T, total(t.ZERO, own_l, pair), own_l),
            ),
            (
                mul(sub(1, gamma), total(time, T, power(gamma, own_k))),
                sub(power(gamma, time), power(gamma, add(T, 1))),
            ),
            (t.Log(factors), total(t.ZERO, T, t.Log(rate))),
            (factors, mul(t.Product(own_k, t.ZERO, sub(time, 1), rate), t.Product(own_k, time, T, rate))),
        ]
    )


@law("integers")
def averages(g):
    """True only where the range has a term, which a slip in the facts undoes."""
    body, count = g.real(1), g.pick((time, T, add(time, 1)))
    g.facts = (t.AtMost(t.ONE, count),)
    return g.pick(
        [
            (t.Series(own_k, t.ONE, count, div(body, count)), body),
            (mul(t.AtMost(t.ONE, count), div(mul(count, body), count)), body),
            (t.Series(own_k, t.ONE, count, mul(2, own_k, body)), mul(count, add(count, 1), body)),
            (t.Product(own_k, t.ONE, count, body), power(body, count)),
        ]
    )


@law("matrices")
def matrices(g):
    matrix, steps = g.matrix(()), g.pick((t.ONE, time))
    g.facts = (t.AtMost(t.ZERO, time),)
    row, column = t.Var("m′", y.D), t.Var("n′", y.D)
    # As a sum of one term, an indicator in the matrix cannot hide an inverse that does not exist.
    matrix = t.Lambda(matrix.variables, t.Add((matrix.body,)))
    return g.pick(
        [
            (
                t.Sum(own_i, mul(call(matrix, row, own_i), t.Inverse(matrix, own_i, column))),
                t.Same(row, column),
            ),
            (
                t.Sum(own_i, mul(t.Inverse(matrix, row, own_i), call(matrix, own_i, column))),
                t.Same(row, column),
            ),
            (
                t.Sum(own_i, mul(t.MatrixPower(matrix, steps, row, own_i), call(matrix, own_i, column))),
                t.MatrixPower(matrix, add(steps, 1), row, column),
            ),
            (t.ZERO, y.form(y.G(y.i, y.j), lambda index: t.Entry(y.d, index)), "≤"),
        ]
    )


@law("batches")
def independent_samples(g):
    batch, density = t.Var("χ", t.Batches(y.X, 1, m)), g.density(own_x)
    first, second = g.real(1, (own_x,)), g.real(0, (own_x,))

    def total(term, number):
        return t.Series(number, t.ONE, m, substitute(term, {own_x: t.Item(batch, number)}))

    def drawn(body):
        return t.Draws(batch, t.Lambda((own_k, own_x), density), body)

    def mean(term):
        return t.Sum(own_x, mul(density, term))

    crossed = add(mul(m, mean(mul(first, second))), mul(m, sub(m, 1), mean(first), mean(second)))
    return g.pick(
        [
            (drawn(div(total(first, own_k), m)), mean(first)),
            (drawn(mul(total(first, own_k), total(second, own_l))), crossed),
        ]
    )


@law("paths", "endless")
def markov(g):
    path, last = t.Var("ω", g.paths), g.paths.last
    state, action = t.State(path, time), t.Action(path, time)
    step = g.real(0, (own_s, own_a))
    here = substitute(step, {own_s: state, own_a: action})
    baseline = substitute(g.real(0, (own_s,)), {own_s: state})

    def mean(body, given=(), policy=y.POLICY):
        return path_mean(path, policy, body, given)

    def worth(*start):
        return value(g.paths, y.POLICY, y.reward, gamma, *start)

    def scored(weight):
        return mean(
            t.Series(own_k, t.ZERO, last, mul(y.step_score(path, own_k), power(gamma, own_k), weight))
        )

    gradient = derivative(mean(y.to_go(path, t.ZERO)), theta, y.j)
    averaged = t.Sum(own_a, mul(y.pi(own_a, state, theta), substitute(step, {own_s: state})))
    ratio = div(
        y.pi(t.Action(path, own_k), t.State(path, own_k), theta),
        OTHER_POLICY(t.Action(path, own_k), t.State(path, own_k)),
    )
    other = t.Lambda((own_a, own_s), OTHER_POLICY(own_a, own_s))
    later = t.Sum(own_s, mul(t.Apply(y.DYNAMICS, (own_s, y.s, y.a)), worth(add(time, 1), own_s)))
    return g.pick(
        [
            (mean(mul(y.step_score(path, time), baseline)), t.ZERO),
            (mean(here), mean(averaged)),
            (
                mean(here),
                mean(mul(t.Product(own_k, t.ZERO, g.pick((time, last or time)), ratio), here), policy=other),
            ),
            (gradient, scored(y.to_go(path, own_k))),
            (gradient, scored(worth(own_k, t.State(path, own_k), t.Action(path, own_k)))),
            (worth(time, y.s), t.Sum(own_a, mul(y.pi(own_a, y.s, theta), worth(time, y.s, own_a)))),
            (worth(time, y.s, y.a), add(y.r(y.s, y.a), mul(gamma, later))),
            (mean(y.to_go(path, time), [(state, y.s)]), worth(time, y.s)),
        ]
    )
