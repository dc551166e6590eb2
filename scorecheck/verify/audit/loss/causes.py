"""Names the cause of a bias that no practice explains, by undoing each familiar slip in turn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from scorecheck.verify.audit import sensitivity
from scorecheck.verify.audit.backends import Array
from scorecheck.verify.audit.batches import Batches
from scorecheck.verify.audit.codes import finding
from scorecheck.verify.audit.definitions import ADVANTAGES, Definition
from scorecheck.verify.audit.diagnosis import diagnose
from scorecheck.verify.audit.loss.objective import of_first_shape
from scorecheck.verify.audit.loss.parts import Bench, Puller, is_explained
from scorecheck.verify.audit.loss.pulls import SAMPLER
from scorecheck.verify.audit.options import require_known
from scorecheck.verify.audit.scenes import episode, scene
from scorecheck.verify.audit.trials import Trial
from scorecheck.verify.audit.verdicts import mean_case
from scorecheck.verify.results import Finding

# A code, what it means, and what the slip multiplies each step's weight by.
_FACTORS: tuple[tuple[str, str, Callable[[Batches], Array | float]], ...] = (
    ("wrong-sign", "Minimising it lowers the return: a minus sign is missing.", lambda batches: -1.0),
    (
        "probability-for-log",
        "It weights the probability by the advantage, where it should weight the log-probability.",
        lambda batches: np.exp(batches["log_probs"]),
    ),
    (
        "weight-applied-twice",
        "It multiplies the log-probability by a ratio that is still attached, so both are differentiated.",
        lambda batches: 1 + batches["log_probs"],
    ),
)


def find_cause(bench: Bench, payoff: Puller) -> Finding | None:
    trials = bench.trials(payoff)
    case = mean_case(trials[:1])
    if not any(trial.estimates.any() for trial in trials):
        message = "No gradient reaches the policy: the log-probabilities are detached, or cancel in a ratio."
        return finding("no-gradient", message, case=case)
    if found := _unnormalised(bench, case) or _one_sided(bench, payoff):
        return found
    for code, message, factor in _FACTORS:
        if is_explained(
            bench.conclude([_divided(trial, factor(trial.batches)) for trial in of_first_shape(trials)])
        ):
            return finding(code, message, case=case)
    return _micro_batches(bench, trials) or _in_the_advantages(bench, payoff, None)


def find_departure_from_gae(bench: Bench, payoff: Puller, practices: Sequence[str]) -> Finding | None:
    """GAE that ignores or squares λ is unbiased too, so a loss that takes `lam` is held to the definition."""
    against = bench.options.against or ("gae" if "lam" in bench.loss.takes else "none")
    require_known("definition", against, (*ADVANTAGES, "none"))
    if against == "none" or "drops-truncated-step" in practices:
        return None
    return _in_the_advantages(bench, payoff, ADVANTAGES[against])


def _in_the_advantages(bench: Bench, payoff: Puller, definition: Definition | None) -> Finding | None:
    """A loss that computes its own advantages is diagnosed like a function that returns them."""
    plan = bench.loss.plan
    if "rewards" not in plan.takes or "advantages" in plan.takes:
        return None
    size, _ = plan.sizes(3)
    rewards = np.zeros((2, size, 2))
    rewards[0, 0, 0] = rewards[1, 0, 1] = 1
    early, late = payoff(scene(plan, [episode(2)] * size, rewards, gamma=0.5)).weights[:, 0].diagonal()
    discounts_itself = np.isclose(late, plan.layout(2, gamma=0.5).gamma * early, rtol=1e-3)

    def advantages(batches: Batches) -> Array:
        weights = payoff(batches).weights / np.where(
            discounts_itself & (batches["mask"] > 0), batches["discounts"], 1
        )
        # The second row has one reward of 1, and so tells the loss's own unit.
        unit = (weights[:, 1, -1] - weights[:, -1, -1])[:, None, None]
        return np.asarray(weights / unit if (unit > 0).all() else weights)

    return diagnose(sensitivity.Bench(advantages, plan, "gradient", definition, max(bench.noise, 1e-8)))


def _divided(trial: Trial, factor: Array | float) -> Trial:
    return replace(trial, outputs=np.where(trial.batches["mask"] > 0, trial.outputs / factor, 0.0))


def _unnormalised(bench: Bench, case: str) -> Finding | None:
    """A softmax is blind to a shift of all its logits, so their gradients sum to 0."""
    batches = bench.experiments[0]
    gradient = bench.pull(batches).gradients.get("logits", np.zeros(1)) * batches["mask"][..., None]
    if np.abs(gradient.sum(axis=-1)).max() <= 1e-3 * np.abs(gradient).max():
        return None
    message = "Its log-probabilities are not normalised over the actions: log-softmax is missing, or on another axis."
    return finding("softmax-axis", message, case=case)


def _one_sided(bench: Bench, payoff: Puller) -> Finding | None:
    weights = np.concatenate([payoff(batches).weights.ravel() for batches in bench.experiments])
    floor = 1e-4 * np.abs(weights[weights != 0]).mean()
    raises, lowers = (weights > floor).any(), (weights < -floor).any()
    if (raises and lowers) or not bench.loss.takes.intersection(("advantages", *SAMPLER)):
        return None
    lost, advantage = ("negative", -1) if raises else ("positive", 1)
    if "advantages" in bench.loss.takes:
        batches = bench.experiments[0].only(0)
        alike = batches.changed(advantages=np.full_like(batches.rows.table["advantages"], advantage))
        if np.abs(payoff(alike).weights).max() > floor:
            return None
    because = ", as when a dual clip is not kept to negative ones" if lost == "positive" else ""
    return finding(
        "clipped-on-policy",
        f"Even at ratio 1 it gives no gradient to {lost} advantages{because}.",
        case=f"Smallest case: advantage {advantage}, ratio 1. The step's weight is 0; it should be {advantage}.",
    )


def _splits(trials: Sequence[Trial]) -> Iterator[tuple[str, Callable[[int], Array]]]:
    """Ways to cut B rows into micro-batches: each row's micro-batch, given B."""
    for number in (2, 3, 4, 8):
        yield f"of {number} rows", lambda rows, size=number: np.arange(rows) // size  # type: ignore[misc]
    for number in (2, 3, 4):
        yield f"({number} to a batch)", lambda rows, count=number: np.arange(rows) // -(-rows // count)  # type: ignore[misc]
        yield f"({number} to a batch)", lambda rows, count=number: _array_split(rows, count)  # type: ignore[misc]
    yield "(2 to a batch)", lambda rows: (np.arange(rows) >= rows // 2).astype(int)


def _array_split(rows: int, count: int) -> Array:
    return np.repeat(np.arange(count), [len(part) for part in np.array_split(np.arange(rows), count)])


def _micro_batches(bench: Bench, trials: Sequence[Trial]) -> Finding | None:
    for name, split in _splits(trials):
        undone = []
        for trial in trials:
            part = split(trial.batches.shape[0])
            tokens = trial.batches["mask"].sum(axis=2) @ (part[:, None] == part)
            undone.append(_divided(trial, 1 / tokens[..., None]))
        if is_explained(bench.conclude(undone)):
            return finding(
                "micro-batch-mean",
                f"It takes a token mean in each micro-batch {name}, so a token weighs more beside short rows, "
                "and the gradient depends on how the batch is cut.",
                case="Smallest case: micro-batches with token losses [4] and [0, 0, 0]. A mean of their means "
                "is 2; the mean over tokens is 1.",
            )
    return None
