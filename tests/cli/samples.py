"""Results made by hand, so that the formats are tested on every verdict and on awkward text."""

from scorecheck.cli.report import Problem, Report
from scorecheck.verify.results import Audit, Comparison, Counterexample, Finding, Step

# Means something in HTML, XML, a terminal, a workflow command, a SARIF message, a template or rich's markup.
AWKWARD = (
    "<img src=x>&amp;\"']]> \x1b[31m\x00\r\n::error::x,y 100%0A [a](b) {0} {{ 7*7 }} [red]\u202e\udcff $θ$"
)


def step(verdict, line=1, **fields):
    return Step(
        **{"file": "notes.md", "label": None, "reading": "a = b"} | fields, verdict=verdict, line=line
    )


def audit(verdict, *, passed, **fields):
    named = {"target": "ppo.py:gae", "kind": "advantage", "file": "ppo.py", "line": 41}
    return Audit(**named | fields, verdict=verdict, passed=passed)


def comparison(same_mean, **fields):
    named = {"targets": ("a.py:f", "a.py:g"), "kind": "advantage", "lower_variance": None}
    return Comparison(**named | fields, same_mean=same_mean, same_outputs=False, passed=bool(same_mean))


PROVED = step(
    "proved",
    12,
    label="7",
    reading="∇ P(τ; θ) = P(τ; θ) ∇ log P(τ; θ)",
    source=r"\nabla_\theta P(\tau;\theta) = P(\tau;\theta) \nabla_\theta \log P(\tau;\theta)",
    assumptions=("P(τ; θ) is a positive density",),
    reason="the chain rule",
)
REFUTED = step(
    "refuted",
    166,
    label="49",
    code="wrong-constant",
    reading="KL(P_θ₁ ‖ P_θ₂) ≈ (θ₁ - θ₂)ᵀ G (θ₁ - θ₂)",
    source=r"KL(P_{\theta_1} \| P_{\theta_2}) \approx (\theta_1 - \theta_2)^\top G (\theta_1 - \theta_2)",
    reason="The sides differ at second order.",
    counterexample=Counterexample(
        model="a coin with θ₁ = 0.50, θ₂ = 0.51", left="0.000200", right="0.000400"
    ),
    hint="the step is proved with the right side multiplied by 1/2.",
)
UNDECIDED = step("undecided", 170, reason="Twelve models agree.")
BIASED = audit(
    "biased",
    passed=False,
    findings=(
        Finding(code="half-precision", severity="note", message="It overflows in float16."),
        Finding(
            code="truncation-as-termination",
            severity="error",
            message="",
            case="Smallest case: one step, reward 1.\nIt returned 1; the advantage is 6.",
            hint="bootstrap from next_values.",
        ),
    ),
    details={
        "truth": [-0.5, 0.25, 1.0],
        "estimate": [-0.5, 0.125, 1.4],
        "bias_by_batch_size": [[1, 0.4], [2, 0.2], [4, 0.1], [8, 0.05]],
        "variance_by_batch_size": [[1, 8.0], [2, 4.0], [4, 2.0], [8, 1.0]],
    },
)
MIXED = Report((PROVED, REFUTED, UNDECIDED, step("skipped", 180), BIASED))


def report_full_of(text):
    """Return a report with the text in every place where a user's text can stand."""
    finding = Finding(code="raised", severity="error", message=text, case=text, hint=text, test=text)
    return Report(
        (
            step(
                "refuted",
                file=text,
                label=text,
                reading=text,
                source=text,
                reason=text,
                hint=text,
                assumptions=(text,),
                counterexample=Counterexample(model=text, left=text, right=text),
            ),
            step("unread", 2, source=r"\text{<img src=x>} < \operatorname{<b>}"),
            audit(
                "error",
                passed=False,
                target=text,
                file=text,
                findings=(finding,),
                summary=text,
                untested=(text,),
            ),
            comparison(False, targets=(text, text), summary=text, details={"variances": [[1.0, 2.0]]}),
        ),
        problems=(Problem.could_not_run(text),),
    )
