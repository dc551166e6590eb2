"""Printed terms, against how a textbook writes them."""

from fractions import Fraction

import pytest

from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.build import add, derivative, div, minimum, mul, neg, power, sub, term
from scorecheck.verify.proof.printing import show
from tests.verify.proof.refuter import symbols as y
from tests.verify.proof.refuter.symbols import R, b, f, k, u, w, x
from tests.verify.proof.soundness.cases import case

path = t.Var("τ", y.FINITE)


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (sub(u, add(w, b)), "u - (w + b)"),
        (sub(u, sub(neg(w), b)), "u - (-w - b)"),
        (div(u, mul(2, w)), "u / (2 w)"),
        (div(sub(u, w), b), "(u - w) / b"),
        (div(u, y.average(R)), "u / ((1/m) Σ_{n=1}^m R(x^(n)))"),
        (power(neg(u), 2), "(-u)²"),
        (power(term(Fraction(1, 2)), k), "(1/2)^k"),
        (power(t.Log(u), 2), "(log(u))²"),
        (mul(t.Log(f(u)), w), "(log f(u)) w"),
        (mul(t.Log(u), w), "log(u) w"),
        (power(add(u, w), Fraction(1, 2)), "√(u + w)"),
        (minimum(u, w), "min(u, w)"),
        (mul(2, minimum(u, term(1))), "2 min(u, 1)"),
        (mul(t.Sum(x, R(x)), u), "(Σ_x R(x)) u"),
        (t.Series(k, t.ZERO, None, add(u, k)), "Σ_{k=0}^∞ (u + k)"),
        (t.Derivative(u, f(u), t.ZERO), "[∂/∂u f(u)]_{u=0}"),
        (derivative(y.mean(R(x)), y.theta, y.j), "∇_{θ_j} E_{x~P(·; θ)}[R(x)]"),
        (y.over_paths(path, y.reward(path, add(y.time, 1))), "E_{τ~π(θ)}[r(s_{t+1}, a_{t+1})]"),
    ],
)
def test_a_term_reads_as_in_a_textbook(written, text):
    assert show(written) == text


def test_any_term_prints_on_one_line_with_balanced_brackets():
    for seed in range(300):
        text = show(case(seed).claim.left)
        assert "\n" not in text
        assert all(text.count(opening) == text.count(closing) for opening, closing in ("()", "[]", "{}"))
