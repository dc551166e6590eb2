"""Every page is proved whole, and none would be with an error in it."""

import re
from functools import cache

import pytest

import scorecheck
from scorecheck.derivations import catalogue
from scorecheck.errors import ScorecheckError
from scorecheck.verify.check import check_text

RELATION = re.compile(r":=|=|\\(?:approx|propto|leq|geq)\b")
# What the lecture and the slides state, in its correct form: a piece of a proved step, and its page.
LECTURE = [
    ("zero-mean-score", "= 0"),
    ("likelihood-ratio-gradient", r"= \mathbb{E}_\tau[\nabla_\theta \log P(\tau;\theta) R(\tau)]"),
    ("dynamics-drop-out", r"= \sum_{t=0}^{H} \nabla_\theta \log \pi_\theta(a_t \mid s_t)"),
    ("unbiased-estimate", r"= \nabla_\theta U(\theta)"),
    ("constant-baseline", r"= \nabla_\theta U(\theta)"),
    ("optimal-baseline", r"- 2 \mathbb{E}[\hat g \cdot \mathbb{E}[\hat g]]"),
    ("optimal-baseline", r"= \frac{\mathbb{E}_\tau[u(\tau)^2 R(\tau)]}{\mathbb{E}_\tau[u(\tau)^2]}"),
    ("optimal-baseline", r"= \mathbb{E}_\tau[u(\tau)^2] (b - c)^2"),
    ("scaling", r"= -200 y"),
    ("newton-invariance", r"= H^{-1} g"),
    ("central-difference", r"+ \frac{h^2}{6}"),
    ("steepest-ascent", r"\propto G^{-1} g"),
    ("natural-gradient-invariance", r"B F^{-1} u = G^{-1} g"),
    ("kl-fisher", r"(p_\theta \| p_{\theta + \delta}) \approx \frac{1}{2} \delta^\top G \delta"),
    ("kl-fisher", r"(p_{\theta + \delta} \| p_\theta) \approx \frac{1}{2} \delta^\top G \delta"),
    ("kl-fisher", r"(p_{\theta + \delta} \| p_\theta)) \approx \frac{1}{2} \delta^\top G \delta"),
    ("importance-sampling-unbiased", r"= \prod_{t=0}^{H} \frac{\pi_\theta(a_t \mid s_t)}"),
    ("importance-sampling-unbiased", r"\sum_{k=0}^{H} R(s_k, a_k)]"),
    ("importance-sampling-gradient", r"\hat U(\theta) |_{\theta = \theta_{\text{old}}} ="),
    ("generalised-baseline", r"= \mathbb{E}_{x \sim p_\theta}[f(x)]"),
    ("generalised-baseline", r"[w(x)^2 u(x) u(x)^\top]^{-1}"),
]
# A slip that an author might make on each page: the right text, and the wrong.
ERRORS = {
    "zero-mean-score": (r"[\nabla_\theta \log", r"[\log"),
    "likelihood-ratio-gradient": (r"\sum_\tau P(\tau;\theta) \nabla", r"\sum_\tau \nabla"),
    "dynamics-drop-out": (r"&= \sum_{t=0}", r"&= \sum_{t=1}"),
    "unbiased-estimate": (r":= \frac{1}{m}", ":="),
    "constant-baseline": ("- b)", r"- b R(\tau^{(i)}))"),
    "optimal-baseline": (
        r"= \frac{\mathbb{E}_\tau[u(\tau)^2 R(\tau)]}{\mathbb{E}_\tau[u(\tau)^2]} \quad",
        r"= \mathbb{E}_\tau[R(\tau)] \quad",
    ),
    "scaling": ("-200 y", "-100 y"),
    "newton-invariance": (r"&= A^\top g", "&= A g"),
    "central-difference": ("{h^2}{6}", "{h^2}{3}"),
    "steepest-ascent": (r"\propto G^{-1} g", r"\propto G g"),
    "natural-gradient-invariance": (r"&= G^{-1} g", "&= G g"),
    "kl-fisher": (r"\approx \frac{1}{2}", r"\approx"),
    "importance-sampling-unbiased": (r"= \prod_{t=0}", r"= \sum_{t=0}"),
    "importance-sampling-gradient": (r"\sum_{t=0}^{H}", r"\sum_{t=1}^{H}"),
    "generalised-baseline": ("w(x)^2 u(x) f(x)", "w(x) u(x) f(x)"),
    "reward-to-go": (r"\sum_{k=0}^{t-1}", r"\sum_{k=0}^{t}"),
    "state-baseline": ("b(s_t)]", "b(s_t) r(s_t, a_t)]"),
    "q-gradient": (r"Q^{\pi_\theta}(s_t, a_t)", r"V^{\pi_\theta}(s_t)"),
    "advantage-gradient": (r"A^{\pi_\theta}(s_t, a_t)", r"V^{\pi_\theta}(s_t)"),
    "td-gradient": (r"= A^{", r"= Q^{"),
    "discounted-gradient": (r"\gamma^t \nabla", r"\nabla"),
    "gae-telescoping": (r"\gamma^n V", r"\gamma^{n-1} V"),
    "lambda-returns": (r"(1 - \lambda) V", "V"),
    "v-trace": ("[ w_t (", "[ ("),
    "leave-one-out": (r"\sum_{k \neq i}", r"\sum_{k=1}^{m}"),
    "step-baseline": (r"\sum_{k=t}^{T} \gamma^k", r"\sum_{k=t}^{T} \gamma^{k-t}"),
    "batch-mean-baseline": (r"\frac{m-1}{m} \nabla", r"\nabla"),
    "per-decision-importance-sampling": (r"\prod_{k=0}^{t}", r"\prod_{k=0}^{t-1}"),
    "mixture-importance-sampling": (r"\frac{m \, p", r"\frac{p"),
    "self-normalised-weights": (r"1 + \mathrm{Var}", r"\mathrm{Var}"),
    "ppo-surrogate": (r"\nabla_\theta \log \pi", r"\nabla_\theta \pi"),
    "fisher-hessian": (r"-\mathbb{E}", r"\mathbb{E}"),
    "fisher-over-steps": (r"\Big[ \sum", r"\Big[ \frac{1}{T+1} \sum"),
    "kl-estimators": (r"\mathrm{KL}(q \| p_\theta)", r"\mathrm{KL}(p_\theta \| q)"),
    "entropy-gradient": (r"&= -\mathbb{E}", r"&= \mathbb{E}"),
    "policy-gradient-theorem": (r"\gamma^t r(", r"2 \gamma^t r("),
    "compatible-approximation": (r"&= G^{-1} g", "&= g"),
}


@cache
def derived(name):
    (derivation,) = scorecheck.derive(name).derivations
    return derivation


def displayed_relations(text):
    """Return the line, sign and end of each relation in a display, outside all braces and parentheses."""
    return [
        (text.count("\n", 0, sign.start()) + 1, sign[0], sign.end())
        for display in re.finditer(r"\$\$.*?\$\$", text, re.DOTALL)
        for sign in RELATION.finditer(text, *display.span())
        if (before := text[display.start() : sign.start()]).count("{") == before.count("}")
        and before.count("(") == before.count(")")
    ]


def test_the_index_lists_every_page_once_under_its_own_name():
    assert sorted(catalogue.names()) == sorted(
        p.stem for p in catalogue.PAGES.glob("*.md") if p.stem != "README"
    )
    links = re.findall(r"\[(.+?)\]\((.+?)\)", (catalogue.PAGES / "README.md").read_text(encoding="utf-8"))
    assert all(target == f"{name}.md" for name, target in links)


@pytest.mark.parametrize("name", catalogue.names())
def test_each_displayed_relation_is_a_proved_step_unless_it_is_written_as_a_definition(name):
    written = displayed_relations(catalogue.entry(name).text)
    expected = [(line, "definition" if sign == ":=" else "proved") for line, sign, _ in written]
    assert [(step.line, step.verdict) for step in derived(name).steps] == expected


@pytest.mark.parametrize("name", catalogue.names())
def test_each_step_has_the_authors_reason_and_each_identity_its_assumptions(name):
    derivation, text = derived(name), catalogue.entry(name).text
    proved = [step for step in derivation.steps if step.verdict == "proved"]
    for step in proved:
        remark = re.search(r"(?:&&|\\quad) \\text\{(.+?)\}", text.split("\n")[step.line - 1])[1]
        assert step.reason.lower().startswith(remark.lower())
    assert any(step.assumptions for step in proved)


@pytest.mark.parametrize(("name", "piece"), LECTURE)
def test_the_lectures_identity_is_among_the_proved_steps(name, piece):
    def bare(latex):
        return re.sub(r"[\s{}&]|\\[Bb]ig", "", latex)

    lines = catalogue.entry(name).text.split("\n")
    proved = [lines[step.line - 1] for step in derived(name).steps if step.verdict == "proved"]
    assert any(bare(piece) in bare(line) for line in proved)


@pytest.mark.parametrize("name", catalogue.names())
def test_a_page_with_a_planted_error_is_refuted(name, monkeypatch):
    # The search for a mended step takes most of the time, and cannot change the verdict.
    monkeypatch.setattr("scorecheck.verify.reader.claims.repair", lambda *_, **__: None)
    (right, wrong), text = ERRORS[name], catalogue.entry(name).text
    assert right in text
    assert "refuted" in {step.verdict for step in check_text(text.replace(right, wrong, 1), name="page.md")}


def test_sympy_solves_for_the_optimal_baseline_in_general():
    top, bottom = derived("optimal-baseline").closed_forms["b*"].as_numer_denom()
    assert str(top) == str(bottom).replace("²]", "² R(τ)]") != str(bottom)


def test_a_misspelt_name_gets_the_nearest_one():
    with pytest.raises(ScorecheckError, match="Did you mean 'kl-fisher'"):
        scorecheck.derive("kl-fischer")


@pytest.mark.parametrize("name", ["README", "../pages/scaling", "scaling.md", ""])
def test_a_name_is_never_taken_for_a_path(name):
    with pytest.raises(ScorecheckError, match="Unknown identity"):
        scorecheck.derive(name)
