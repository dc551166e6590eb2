"""Gives the verdict on a loss."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from scorecheck.verify.audit.backends import Array
from scorecheck.verify.audit.batches import Batches
from scorecheck.verify.audit.behaviour import measure_noise, ordinary, temperament
from scorecheck.verify.audit.calling import CallFailed, Undecided
from scorecheck.verify.audit.codes import explanations, finding
from scorecheck.verify.audit.loss import off_policy
from scorecheck.verify.audit.loss.causes import find_cause, find_departure_from_gae
from scorecheck.verify.audit.loss.mismatch import INERT_KL, objective_findings
from scorecheck.verify.audit.loss.objective import RETURN, Objective, oracle, parse, same, times, written
from scorecheck.verify.audit.loss.parts import Bench, Parts, take_apart
from scorecheck.verify.audit.loss.probes import probe
from scorecheck.verify.audit.loss.pulls import REFERENCE, SAMPLER, Loss, Pull, without_reference
from scorecheck.verify.audit.options import AuditOptions, require_known
from scorecheck.verify.audit.practices import PRACTICES
from scorecheck.verify.audit.scenes import show_inputs
from scorecheck.verify.audit.subject import Subject
from scorecheck.verify.audit.trials import Trial
from scorecheck.verify.audit.verdicts import mean_case, with_findings
from scorecheck.verify.results import Audit, Finding, Progress, Severity

_OWN_PRACTICES = (*off_policy.PRACTICES, "terms-averaged-differently", "own-sample-in-baseline")
# These say why a mean is wrong, so the bare fact need not be said too.
_CAUSES = ("padding-leak", "silent-broadcast", "misaligned-steps")


def audit_loss(subject: Subject, options: AuditOptions, progress: Progress) -> Audit:
    """Compare minus the loss's mean gradient, through the policy, with the gradient of the objective."""
    for name in options.expect:
        require_known("practice", name, dict.fromkeys((*PRACTICES, "scaled", *_OWN_PRACTICES)))
    wanted = parse(options.objective)
    wanted = times(wanted, 1 / abs(wanted.get("return", 1)))
    progress("Calling the loss", 0, 4)
    bench = _bench(Loss(subject, options))
    progress("Enumerating worlds", 1, 4)
    parts = take_apart(bench, wanted)
    audit = _on_policy(bench, parts, wanted)
    found = set(parts.practices)
    progress("Trying older samplers", 2, 4)
    if parts.ascends is not None and (options.off_policy or bench.loss.takes.intersection(SAMPLER)):
        experiments = off_policy.stale_experiments(bench)
        traits = list(off_policy.traits(bench, parts, experiments))
        found.update(trait.code for trait in traits)
        audit = _off_policy(bench, audit, traits, experiments, wanted)
    progress("Probing single batches", 3, 4)
    findings = probe(bench.loss, bench.noise, repeatable=True)
    if any(each.code in _CAUSES for each in findings):
        audit = replace(audit, findings=tuple(each for each in audit.findings if each.code != "biased"))
    if parts.ascends is not None:
        findings += [
            finding("expectation-unmet", f"It was expected to be {name}, and in the worlds tried it is not.")
            for name in options.expect
            if name in _OWN_PRACTICES and name not in found
        ]
    return with_findings(replace(audit, backend=bench.loss.caller.backend.name), findings, options)


def _bench(loss: Loss) -> Bench:
    options, sample = loss.options, ordinary(loss.plan, 6)
    loss.settle(sample)

    def weights(batches: Batches) -> Array:
        return loss(batches).weights

    # In single precision, so that a loss may add up its terms in a random order.
    if (mood := temperament(lambda b: weights(b).astype(np.float32), sample, loss.caller)) != "pure":
        raise Undecided("keeps-state", f"It gave two gradients for one batch, and seems to be {mood}.")

    @cache
    def pull(batches: Batches) -> Pull:
        return _finite(loss, loss(batches))

    experiments = loss.affordable(loss.plan.experiments())
    for batches in experiments:
        pull(batches)
    expect = tuple(name for name in options.expect if name not in _OWN_PRACTICES)
    if options.lenient and "advantages" not in loss.takes:
        expect = tuple(dict.fromkeys((*expect, "dropped-discount")))
    return Bench(loss, pull, experiments, measure_noise(weights, loss.plan), replace(options, expect=expect))


def _finite(loss: Loss, pull: Pull) -> Pull:
    broken, batches = ~pull.finite, pull.batches
    if not broken.any():
        return pull
    totals = batches["total_rewards"].reshape(len(batches), -1, batches.group_size)
    if not (np.ptp(totals, axis=2) == 0).any(axis=1)[broken].all():
        code, when = "not-finite", "on ordinary input"
    elif "untied-rewards" in loss.plan.assume:
        # The caller leaves such batches out, so they move nothing.
        return replace(
            pull,
            weights=np.nan_to_num(pull.weights) * ~broken[:, None, None],
            sideways=np.nan_to_num(pull.sideways),
        )
    else:
        code, when = "zero-std", "when rewards are tied"
    case = f"Its input: {show_inputs(loss.inputs(batches.only(int(broken.argmax()))))}."
    raise CallFailed(code, f"The loss or its gradient is NaN or infinite {when}.", case)


def _on_policy(bench: Bench, parts: Parts, wanted: Objective) -> Audit:
    options, audit, ascends = bench.loss.options, parts.conclusion.audit, parts.ascends
    if "dropped-discount" not in options.expect:
        unasked = "be dropped-discount,"
        audit = replace(audit, findings=tuple(each for each in audit.findings if unasked not in each.message))
    if ascends is None:
        return _unexplained(bench, parts, wanted)
    inert = _kl_is_inert(bench, ascends)
    audit = replace(audit, details=audit.details | {"objective": written(ascends)})
    if not same(ascends, wanted):
        findings = objective_findings(ascends, wanted, stated=options.objective is not None, inert_kl=inert)
        kept = [each for each in audit.findings if ascends and each.code not in ("scaled", "biased")]
        matches = (*audit.matches, *parts.practices, written(ascends)) if ascends else ()
        audit = replace(audit, findings=(*findings, *kept), matches=matches, summary="")
        return _biased(audit, bench, bench.experiments, wanted)
    findings = [finding("k1-as-loss", INERT_KL, "note")] if inert else []
    findings += _balance_findings(parts, options)
    if parts.payoff is not None and (
        departure := find_departure_from_gae(bench, parts.payoff, audit.matches)
    ):
        findings.append(departure)
    if wanted != RETURN:
        audit = replace(audit, summary=f'It ascends "{written(wanted)}". {audit.summary}')
        if audit.verdict == "biased" or parts.practices:
            audit = _biased(
                replace(audit, matches=(*audit.matches, *parts.practices)), bench, bench.experiments, wanted
            )
    return replace(audit, findings=(*audit.findings, *findings))


def _balance_findings(parts: Parts, options: AuditOptions) -> Iterator[Finding]:
    for name in parts.practices:
        if name not in options.expect and not (name == "own-sample-in-baseline" and options.lenient):
            yield finding(
                name, f"{explanations()[name].title}, so the balance of its terms varies with the batch."
            )


def _kl_is_inert(bench: Bench, ascends: Objective) -> bool:
    if not bench.loss.takes.intersection(REFERENCE) or any(name.endswith("kl") for name in ascends):
        return False
    batches = bench.experiments[0]
    return not np.allclose(
        bench.pull(batches).values, bench.loss(without_reference(batches)).values, rtol=1e-4
    )


def _unexplained(bench: Bench, parts: Parts, wanted: Objective) -> Audit:
    audit = parts.conclusion.audit
    if wanted != RETURN or parts.rest is not None:
        audit = _biased(replace(audit, matches=(), summary=""), bench, bench.experiments, wanted)
    if parts.rest is not None:
        message = (
            "What it does when nothing is rewarded is the gradient of no mixture of KL and entropy terms"
            + (" in a fixed ratio to the return. Its return term is sound." if parts.payoff else ".")
        )
        case = mean_case(_held(bench, bench.experiments[:1], wanted))
        return replace(audit, findings=(finding("unknown-regulariser", message, case=case),))
    cause = parts.payoff and find_cause(bench, parts.payoff)
    if cause:
        return replace(audit, findings=(cause,))
    case = mean_case(parts.conclusion.judgement.failures)
    allowed = bench.loss.options.expect
    beyond = f", even with {' and '.join(allowed)} allowed for" if allowed else ""
    return replace(
        audit, findings=(finding("biased", f"Its mean gradient is not the truth{beyond}.", case=case),)
    )


def _held(bench: Bench, experiments: Sequence[Batches], wanted: Objective) -> list[Trial]:
    trials = bench.trials(bench.pull, experiments)
    return [replace(trial, oracle=oracle(trial.batches, wanted)) for trial in trials]


def _biased(audit: Audit, bench: Bench, experiments: Sequence[Batches], wanted: Objective) -> Audit:
    """Restate the figures for the whole loss, against the whole objective."""
    worst = max(_held(bench, experiments, wanted), key=lambda trial: round(trial.angle, 3))
    details = {name: value for name, value in audit.details.items() if not name.endswith("_by_batch_size")}
    return replace(
        audit,
        verdict="biased",
        scale=None,
        angle=worst.angle,
        summary=audit.summary or f"Its mean is up to {worst.angle:.3g}° from the objective's gradient.",
        details=details | {"estimate": worst.mean.tolist(), "truth": worst.truth.tolist()},
    )


def _off_policy(
    bench: Bench,
    audit: Audit,
    traits: Sequence[off_policy.Trait],
    experiments: Sequence[Batches],
    wanted: Objective,
) -> Audit:
    options = bench.loss.options
    meant = (*options.expect, *(() if options.off_policy else off_policy.CUSTOMARY))
    severity: Severity = "error" if options.off_policy else "note"
    findings = [finding(t.code, t.message, severity, t.case) for t in traits if t.code not in meant]
    codes = list(dict.fromkeys(trait.code for trait in traits))
    if traits and options.off_policy:
        matches = (*audit.matches, *(code for code in codes if code in off_policy.PRACTICES))
        audit = _biased(replace(audit, matches=matches, summary=""), bench, experiments, wanted)
    said = " ".join(trait.message for trait in traits if trait.code in meant)
    summary = f"Off-policy: {', '.join(codes)}. {said}" if traits else "Off-policy it has no further bias."
    return replace(
        audit,
        findings=(*audit.findings, *findings),
        summary=f"{audit.summary} {summary}".strip(),
        details=audit.details | {"off_policy": codes},
    )
