"""Whether a closed form is the optimiser: a certificate of stationarity, and a check of signs."""

from dataclasses import replace
from fractions import Fraction

from scorecheck.verify.judge.calculus import over
from scorecheck.verify.judge.court import Certificate, Court
from scorecheck.verify.judge.objectives import Objective
from scorecheck.verify.judge.relations import parallel
from scorecheck.verify.proof import terms as t
from scorecheck.verify.proof.build import div, mul, neg, power
from scorecheck.verify.proof.substitution import rebuild, subterms
from scorecheck.verify.statements import Judgement, Optimum

_HALF = Fraction(1, 2)


def is_optimiser(court: Court, objective: Objective, optimum: Optimum, closed: t.Term) -> Judgement:
    """`closed` is the claimed minimiser; for a vector, its entry at the statement's index."""
    statement, variable = court.statement, objective.variable
    index = None
    if isinstance(variable.sort, t.Vectors):
        if len(statement.indices) != 1 or statement.indices[0].sort is not variable.sort.axis:
            return court.undecided("The optimiser is a vector, and the other side is not one like it.")
        index = statement.indices[0]
    if variable in closed.free or not isinstance(variable.sort, t.Reals | t.Vectors):
        return court.undecided("An optimiser is checked only against a closed form in real numbers.")
    point = closed if index is None else t.Vector(index, closed)
    given = objective.term.free.union(*(side.free for side in optimum.constraint or ()))
    step_size = any(isinstance(v.sort, t.Reals) and v.sort.domain == "positive" for v in closed.free - given)
    direction = index is not None and (statement.relation == "∝" or step_size)
    if index is not None and (ratio := _as_ratio(court, objective)):
        gain, form, certificate = ratio
        if optimum.constraint and not direction:
            size, bound = (Objective(side, variable).at(point) for side in optimum.constraint)
            feasible = court.claim(size, bound)
            return _steepest(court, gain, form, point, index, certificate, feasible, centred=True)
        if optimum.constraint and not _is_norm(court, _squared(objective, optimum.constraint)[0]):
            return court.undecided("The constraint was not proved to allow every direction.")
        return _steepest(court, gain, form, point, index, certificate, None, centred=True)
    if optimum.constraint:
        return _constrained(court, objective, optimum.constraint, point, index, direction=direction)
    if direction and index is not None:
        if (quadratic := objective.polynomial(court, 2)) is None:
            return court.undecided("The direction of an optimiser is found only for a quadratic.")
        gain = replace(
            objective,
            term=over(index, mul(objective.slope(objective.origin, index), t.Entry(variable, index))),
        )
        form = replace(objective, term=objective.curvature(objective.origin, variable))
        return _steepest(court, gain, form, point, index, quadratic, None, centred=False)
    if statement.relation == "∝":
        return court.undecided("∝ between two numbers has no meaning here.")
    return _unconstrained(court, objective, point, index)


def _unconstrained(court: Court, objective: Objective, point: t.Term, index: t.Var | None) -> Judgement:
    if objective.polynomial(court, 0):
        return court.undecided(f"The objective does not depend on {objective.variable.name}.")
    domain = getattr(objective.variable.sort, "domain", "real")
    stationary = court.claim(objective.slope(point, index), t.ZERO)
    inside = [court.claim(t.ZERO, point, "≤")] * (domain != "real")
    inside += [court.claim(point, t.ONE, "≤")] * (domain == "unit")
    convex = objective.convex(court)
    if convex and (certificate := court.prove(stationary, *inside)):
        return court.proved(
            convex + certificate, "The slope is 0 there, and the curvature has the right sign."
        )
    best = court.claim(objective.at(point), objective.term, "≤")
    if certificate := court.prove(best, *inside):
        return court.proved(certificate, "No other point does better.")
    # Where the curvature's sign is unknown, a model may be one in which no optimum exists.
    curved = convex or objective.negated.convex(court)
    stops = any(isinstance(node, t.Stop) for node in subterms(objective.term))
    testable = domain == "real" and not stops and (curved or index is None)
    if testable and (witness := court.refute(stationary).witness):
        if curved and objective.polynomial(court, 2):
            sides = (objective.vertex(index), point.body if isinstance(point, t.Vector) else point)
            left, right = sides if court.statement.left.optimum else sides[::-1]
            if shown := witness.showing(left, right, {}):
                return court.refuted(shown, "The objective is stationary at another point.")
        return court.refuted(
            witness, "The objective is not stationary there. The values are its slope, and 0."
        )
    if curved and (witness := court.refute(best).witness):
        name = objective.variable.name
        return court.refuted(witness, f"The point {name} does better. The values are the two costs.")
    return court.undecided("" if convex else "The sign of the objective's curvature was not proved.")


def _constrained(
    court: Court,
    objective: Objective,
    constraint: tuple[t.Term, t.Term],
    point: t.Term,
    index: t.Var | None,
    *,
    direction: bool,
) -> Judgement:
    form, bound = _squared(objective, constraint)
    linear = objective.polynomial(court, 1)
    if linear is None or objective.variable in bound.free:
        return court.undecided("Under a constraint, an optimiser is checked only for a linear objective.")
    feasible = None if direction else court.claim(form.at(point), bound)
    return _steepest(court, objective, form, point, index, linear, feasible, centred=direction)


def _squared(objective: Objective, constraint: tuple[t.Term, t.Term]) -> tuple[Objective, t.Term]:
    """Return the constraint's function of the variable and its bound, both squared if that clears a root."""
    size, bound = constraint if objective.variable in constraint[0].free else constraint[::-1]
    if isinstance(size, t.Pow) and size.exponent is t.Num(_HALF):
        size, bound = size.base, power(bound, 2)
    return replace(objective, term=size), bound


def _is_norm(court: Court, form: Objective) -> Certificate | None:
    """Prove that the form is xᵀGx, with G positive semidefinite."""
    convex = form.convex(court)
    square = court.claim(form.term, mul(_HALF, form.curvature(form.origin, form.variable)))
    centred = convex and court.prove(square)
    return convex + centred if convex and centred else None


def _as_ratio(court: Court, objective: Objective) -> tuple[Objective, Objective, Certificate] | None:
    """Write the objective as a linear form over the root of another function, if it is one."""
    for root in subterms(objective.term):
        if not (isinstance(root, t.Pow) and objective.variable in root.free <= objective.term.free):
            continue
        if isinstance(root.exponent, t.Num) and abs(root.exponent.value) == _HALF:
            gain = replace(objective, term=_without(objective.term, root))
            shape = court.claim(objective.term, div(gain.term, power(root.base, _HALF)))
            linear = gain.polynomial(court, 1)
            if linear and (certificate := court.prove(shape, court.claim(gain.at(gain.origin), t.ZERO))):
                return gain, replace(objective, term=root.base), linear + certificate
    return None


def _without(term: t.Term, factor: t.Term) -> t.Term:
    return t.ONE if term is factor else rebuild(term, lambda _, part: _without(part, factor))


def _steepest(
    court: Court,
    cost: Objective,
    form: Objective,
    point: t.Term,
    index: t.Var | None,
    known: Certificate,
    feasible: t.Claim | None,
    *,
    centred: bool,
) -> Judgement:
    """On a level set of a convex form, a linear cost is least where the form's gradient points against it.

    If `centred`, the form must be xᵀGx, whose level sets all give one direction.
    """
    if (shaped := _is_norm(court, form) if centred else form.convex(court)) is None:
        return court.undecided("The metric was not proved to be a positive semidefinite quadratic form.")
    ascent, normal = neg(cost.slope(cost.origin, index)), form.slope(point, index)
    agreement = over(index, mul(ascent, normal))
    if court.prove(court.claim(agreement, t.ZERO)) and court.prove(court.claim(normal, t.ZERO)):
        return court.undecided("The closed form is the centre of the constraint, and has no direction.")
    aligned = parallel(court, ascent, normal, [index] if index else [])
    claims = [
        (
            aligned,
            "The gradients of the objective and the metric are not parallel there: their cross terms differ.",
        ),
        (
            court.claim(t.ZERO, agreement, "≤"),
            "That is the opposite direction: the values are 0 and its rate of gain.",
        ),
    ]
    if feasible:
        claims.append((feasible, "The closed form does not meet the constraint, whose sides these are."))
    reason = "The gradients of the objective and the metric are parallel there, with the right sign."
    return court.settle(claims, reason + " It holds as a direction." * (not feasible), known + shaped)
