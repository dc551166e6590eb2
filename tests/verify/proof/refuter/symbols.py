"""The field's usual symbols, as terms."""

from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.build import add, derivative, div, mul, path_density, power, sub


def applied(function):
    return lambda *arguments: t.Apply(function, arguments)


X, D = t.Space("outcomes"), t.Space("coordinates")
VECTOR, POSITIVE = t.Vectors(D), t.Reals("positive")
x, i, j = t.Var("x", X), t.Var("i", D), t.Var("j", D)
theta, old, d, g = (t.Var(name, VECTOR) for name in ("θ", "θ_old", "d", "g"))
b, u, w = t.Var("b"), t.Var("u"), t.Var("w")
alpha, gamma = t.Var("α", POSITIVE), t.Var("γ", t.Reals("unit"))
m, n, k, T, time = (t.Var(name, t.INTEGER) for name in "mnkTt")
P = applied(t.Function("P", (X, VECTOR), outcomes=1))
p, q = (applied(t.Function(name, (X,), outcomes=1)) for name in "pq")
R = applied(t.Function("R", (X,)))
f = applied(t.Function("f", (t.REAL,)))
F = applied(t.Function("F", (VECTOR,)))
G = applied(t.Function("G", (D, D), matrix="positive-definite"))
batch = t.Var("x", t.Batches(X, 1, m))
A_SAMPLE = (t.AtMost(t.ONE, m),)


def mean(body):
    return t.Sum(x, mul(P(x, theta), body))


def score(outcome=x, index=j):
    return derivative(t.Log(P(outcome, theta)), theta, index)


def draws(body):
    return t.Draws(batch, t.Lambda((n, x), P(x, theta)), body)


def average(each):
    return div(t.Series(n, t.ONE, m, each(t.Item(batch, n))), m)


def variance(body, expect=mean):
    return expect(power(sub(body, expect(body)), 2))


def kl(first, second):
    return t.Sum(x, mul(first, t.Log(div(first, second))))


def form(matrix, vector):
    """Return vᵀMv, for a term M in i and j, and a function from an index to v's entry."""
    return t.Sum(i, t.Sum(j, mul(vector(i), matrix, vector(j))))


GRADIENT = derivative(mean(R(x)), theta, j)
FISHER = mean(mul(score(x, i), score(x, j)))

S, A = t.Space("states"), t.Space("actions")
s, a = t.Var("s", S), t.Var("a", A)
INITIAL, DYNAMICS = t.Function("ρ", (S,), outcomes=1), t.Function("P", (S, S, A), outcomes=1)
FINITE, ENDLESS = t.Paths(INITIAL, DYNAMICS, 0, T), t.Paths(INITIAL, DYNAMICS, 0, None)
pi = applied(t.Function("π", (A, S, VECTOR), outcomes=1))
POLICY = t.Lambda((a, s), pi(a, s, theta))
r = applied(t.Function("r", (S, A), episodic=True))
V = applied(t.Function("V", (S,), episodic=True))


def reward(path, at):
    return r(t.State(path, at), t.Action(path, at))


def step_score(path, at):
    return derivative(t.Log(pi(t.Action(path, at), t.State(path, at), theta)), theta, j)


def over_paths(path, body):
    return t.Sum(path, mul(path_density(path, POLICY), body))


def to_go(path, start):
    return t.Series(k, start, path.sort.last, mul(power(gamma, sub(k, start)), reward(path, k)))


def td_error(path, at):
    return sub(add(reward(path, at), mul(gamma, V(t.State(path, add(at, 1))))), V(t.State(path, at)))
