"""The meaning of a name that is applied to arguments."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from scorecheck.verify.proof import build
from scorecheck.verify.proof.terms import ONE, Apply, AtMost, Exp, Paths, Same, State, Stop, Sum, Term, Var
from scorecheck.verify.reader import laws, letters, trajectories
from scorecheck.verify.reader.expansion import defined
from scorecheck.verify.reader.problems import Unread
from scorecheck.verify.reader.scope import Law, Scope
from scorecheck.verify.reader.symbols import MATRIX_KINDS, shaped
from scorecheck.verify.reader.syntax import (
    CIRCLE,
    Arguments,
    Array,
    At,
    Big,
    Call,
    Gradient,
    Mark,
    Moment,
    Name,
    Negative,
    Node,
    Number,
    Operation,
    Plus,
    Power,
    Relation,
    Times,
    bare,
    head_of,
    spelled,
    ungrouped,
    without_scripts,
)
from scorecheck.verify.reader.values import Clash, Value, as_argument, fresh, sort_of
from scorecheck.verify.reader.variables import (
    actions,
    index,
    is_index,
    is_outcome,
    is_parameter,
    is_variable,
    number,
    outcome,
    parameter,
    paths,
    sort_named,
    space_named,
    split_sample,
    states,
)

_DOT = Mark("·")


def call(node: Call, scope: Scope) -> Value:
    head = node.head
    if not node.arguments.items:
        raise Unread(f"{spelled(head)} is applied to nothing.", code="broken-formula")
    if not isinstance(scope.bound.get(spelled(head)), Law) and (value := defined(node, scope)):
        return value
    scope.reading.symbols.add(head.base)
    kind = scope.setting.kinds.get(spelled(head)) or scope.setting.kinds.get(head.base, "")
    if kind in ("", "Fisher matrix") and (value := _textbook(node, scope)):
        return value
    if kind in ("", "reward") and (term := _reward(node, scope, is_declared=bool(kind))):
        return Value(term)
    if kind in ("", "expected return") and (term := _objective(node, scope, is_declared=bool(kind))):
        return Value(term)
    if kind in ("density", "policy") or (not kind and _is_density(node, scope)):
        return Value(laws.density_call(node, scope))
    if not kind and (term := _exact_value(node, scope)):
        return Value(term)
    return _arbitrary(node, scope)


def is_textbook(node: Node) -> bool:
    """Return whether a side is a name whose meaning is fixed, so that `name = ...` is a claim about it."""
    head = head_of(node)
    if not isinstance(node, Call) or head is None:
        return False
    is_value = head.base in letters.VALUES and any("π" in script.mentions for script in head.scripts)
    is_process = head.base in letters.DENSITIES and any(
        letters.letter(mention) in ("τ", "A", "B") or (mention in "sa" and head.base != "π")
        for mention in node.mentions
    )
    return (
        is_value or is_process or _is_divergence(head) or letters.word(head.base) in ("clip", *letters.STOPS)
    )


def _is_divergence(head: Name) -> bool:
    return head.base in letters.DIVERGENCES or (head.base in ("D", "𝒟") and Name("KL") in head.scripts)


def _textbook(node: Call, scope: Scope) -> Value | None:
    head, parts = node.head, node.arguments.all
    word = letters.word(head.base)
    if _is_divergence(head) and len(parts) == 2 and len(head.scripts) <= (head.base in ("D", "𝒟")):
        return _information(parts[0], parts[1], scope)
    if head.base == "H" and head.is_bare and len(node.arguments.items) == 1 and _is_distribution(node, scope):
        scope.reading.note("H is the entropy")
        return _information(
            laws.applied(parts[0], (_DOT,), node.arguments.given) if node.arguments.given else parts[0],
            None,
            scope,
        )
    if word in letters.STOPS and len(parts) == 1:
        return number(scope.read(parts[0]), scope).map(Stop)
    if word in ("clip", "clamp") and len(parts) == 3:
        return Value(build.clip(*(scalar(part, scope) for part in parts)))
    if word in ("mean", "avg", "std") and len(parts) == 1 and head.is_bare:
        return _statistic(word, parts[0], scope)
    if word in ("tr", "trace") and len(parts) == 1:
        return scope.read(Operation("trace", parts))
    if (word == "sigmoid" or (head == Name("σ") and not _is_symbol(parts[0]))) and len(parts) == 1:
        scope.reading.note("σ is the logistic function")
        if word != "sigmoid" and not any(
            isinstance(p, Call) and p.head.base in "rsR" for p in parts[0].walk()
        ):
            scope.reading.doubt("σ may be a standard deviation.")
        return Value(build.div(1, build.add(1, scalar(Operation("exp", (Negative(parts[0]),)), scope))))
    if head == Name("𝒩") and len(parts) == 3:
        scope.reading.doubt("A normal density is taken for a formula, on finitely many outcomes.")
        point, mean, variance = (scalar(part, scope) for part in parts)
        exponent = build.div(build.power(build.sub(point, mean), 2), build.mul(-2, variance))
        return Value(
            build.div(
                Exp(exponent), build.power(build.mul(2, scalar(CIRCLE, scope), variance), Fraction(1, 2))
            )
        )
    if head.base in ("𝟙", "I") and len(parts) == 1 and isinstance(parts[0], Relation):
        return Value(indicator(parts[0], scope))
    is_customary = (
        scope.setting.has_fisher and head.base in ("F", "I") and is_parameter(node.arguments, scope)
    )
    if scope.kind(head) == "Fisher matrix" or (
        head.is_bare and (is_customary or parts == (Mark(""),)) and scope.plan.laws
    ):
        return _fisher(parts[0], scope)
    return None


def _statistic(word: str, samples: Node, scope: Scope) -> Value:
    """Return mean(r), or std({r_j}_{j=1}^G), over the batch."""
    count: Node = Operation("abs", (Name("𝒟"),))
    counter, upper = Name("j"), None
    if (
        isinstance(samples, Power)
        and isinstance(samples.base, At)
        and isinstance(samples.base.points[0], Relation)
    ):
        limit, count = samples.base.points[0], samples.exponent
        lower, upper, samples = (limit,), count, samples.base.body
    else:
        first = samples.entries[0] if isinstance(samples, Array) else ungrouped(samples)
        if not isinstance(first, Name):
            raise Unread(f"The samples of this {word} are not read.")
        lower, samples = (Relation(counter, "∈", Name("𝒟")),), Name(first.base, (counter,))

    def mean(body: Node) -> Node:
        return Operation("frac", (Big(False, lower, upper, body), count))

    if word != "std":
        return scope.read(mean(samples))
    scope.reading.doubt("A standard deviation may divide by the batch size or by one less.")
    variance = Plus((mean(Times((samples, samples))), Negative(Times((mean(samples), mean(samples))))))
    return scope.read(Operation("sqrt", (variance,)))


def _is_symbol(node: Node) -> bool:
    return isinstance(node, Name) and node.stem in ("s", "θ", "τ")


def _is_distribution(node: Call, scope: Scope) -> bool:
    head = head_of(node.arguments.items[0])
    return head is not None and letters.letter(head.base) in letters.DENSITIES


def scalar(node: Node, scope: Scope) -> Term:
    value = number(scope.read(node), scope)
    if value.indices:
        raise Clash(f"{value.shape.capitalize()} stands where only a number is read.")
    return value.term


def indicator(relation: Relation, scope: Scope) -> Term:
    left, right = scope.read(relation.left).term, scope.read(relation.right).term
    if relation.sign in ("=", "≠"):
        if is_outcome(left) or is_outcome(right):
            left = outcome(relation.left, scope)
            same = Same(left, outcome(relation.right, scope, sort_of(left)))
        else:
            same = Same(index(relation.left, scope), index(relation.right, scope))
        return same if relation.sign == "=" else build.sub(1, same)
    if relation.sign not in ("<", "≤", ">", "≥") or isinstance(relation.left, Relation):
        raise Unread("An indicator is read for one equation or inequality.")
    left, right = scalar(relation.left, scope), scalar(relation.right, scope)
    low, high = (left, right) if relation.sign in "<≤" else (right, left)
    if relation.sign in "≤≥":
        return AtMost(low, high)
    are_whole = is_index(relation.left, scope) and is_index(relation.right, scope)
    return AtMost(build.add(low, 1), high) if are_whole else build.sub(ONE, AtMost(high, low))


def _drawn_from(written: Sequence[Node], scope: Scope) -> tuple[tuple[Name, ...], tuple[Node, ...]]:
    """Return the outcomes of the laws in a divergence or an entropy, and any unwritten conditions."""
    for law in map(ungrouped, written):
        if isinstance(law, Call):
            items = [item for item in law.arguments.items if not laws.picks_law(item, scope)]
            if (
                items
                and all(isinstance(item, Name) for item in items)
                and (not laws.is_policy(law.head, scope) or items[0].mentions.isdisjoint("sS"))
            ):
                return tuple(item for item in items if isinstance(item, Name)), ()
            if any(not part.mentions.isdisjoint(("s", "S", "s′")) for part in law.arguments.all):
                times = next((part.sub for part in law.arguments.all if isinstance(part, Name)), ())
                is_move = len(law.arguments.given) == 2 and not laws.is_policy(law.head, scope)
                return (Name("s′") if is_move else Name("a", times if "a" not in scope.bound else ()),), ()
    heads = [head_of(ungrouped(law)) or law for law in written]
    if scope.plan.has("tokens"):
        scope.reading.doubt("It is not said whether the divergence is of tokens or of responses.")
    for use in (laws.written_use(laws.law_of(head, scope), scope) for head in heads):
        if use and all(isinstance(part, Name) for part in use[0]):
            scope.reading.note(f"the divergence or entropy is over {', '.join(map(spelled, use[0]))}")
            names = (split_sample(part, scope)[0] for part in use[0] if isinstance(part, Name))
            return tuple(names), use[1]
    if any(space is None for space, _ in scope.plan.laws) or scope.plan.has("steps"):
        scope.reading.doubt("It is not said whether the divergence is of actions or of trajectories.")
        acts = all(laws.is_policy(head, scope) for head in heads) and Name("s") in scope.plan.outcomes
        return ((Name("a"),), (Name("s"),)) if acts else ((Name("τ"),), ())
    has_prompt = any(isinstance(law, Call) and law.arguments.given for law in written)
    return (Name("y" if has_prompt else "x"),), ()


def _information(first: Node, second: Node | None, scope: Scope) -> Value:
    """Return KL(first ‖ second), or the entropy of `first`."""
    written = [first] if second is None else [first, second]
    if not all(laws.is_law(law, scope) for law in written):
        raise Unread("A divergence or an entropy is read for named densities only.")
    names, given = _drawn_from(written, scope)
    densities = [laws.applied(law, names, given) for law in written]
    for density in densities:
        scope.plan.learn(scope.plan.kinds, f"{spelled(density.head)}()", "density")
    logarithm = Operation("log", (densities[0] if second is None else Operation("frac", tuple(densities)),))
    over = Arguments((*names[:-1], Relation(names[-1], "~", densities[0])))
    return scope.read(Moment("E", over, Arguments((Negative(logarithm) if second is None else logarithm,))))


def _fisher(point: Node, scope: Scope) -> Value:
    families = [
        law for _, law in scope.plan.laws if isinstance(law, Name) and laws.law_of(law, scope).parameters
    ]
    if not families:
        raise Unread("The step names no family of densities for the Fisher matrix.")
    scope.reading.note("F is the Fisher matrix E[∇log p ∇log pᵀ]")
    theta = scope.plan.parameter
    if point == Mark(""):
        points = [
            part
            for law in families
            for script in law.scripts
            for part in script.walk()
            if isinstance(part, Name)
        ]
        points = [part for part in points if part.stem in letters.PARAMETERS]
        point = theta if theta in points or not points else points[0]
    family = Name(families[0].base, (theta,))
    names, given = _drawn_from([families[0]], scope)
    if (None, families[0]) in scope.plan.laws and families[0].base == "π" and not given:
        states_written = [part for side in scope.reading.sides for part in side.walk() if bare(part) == "s"]
        names, given = ((Name("a"),), (Name("s"),)) if states_written else (names, given)
    density = laws.applied(family, names, given)
    score = Gradient((theta,), Operation("log", (density,)))
    over = Arguments((*names[:-1], Relation(names[-1], "~", density)))
    mean = Moment("E", over, Arguments((Times((score, Operation("transpose", (score,)))),)))
    return scope.binding(theta, scope.read(point)).read(mean)


def _reward(node: Call, scope: Scope, *, is_declared: bool) -> Term | None:
    head, parts = node.head, node.arguments.all
    is_return = head.base == "G" and [
        bare(replace(p, sub=(), sup=())) for p in parts if isinstance(p, Name)
    ] == ["τ"]
    if not is_declared and not (head.is_bare and (head.base in letters.REWARDS or is_return)):
        return None
    first = scope.read(parts[0]).term
    if len(parts) == 1 and (
        isinstance(sort_of(first), Paths) or sort_of(first) is space_named("trajectories", scope)
    ):
        scope.plan.flag("rewards")
        return trajectories.total_reward(first, scope)
    if len(parts) > 3 or sort_of(first) is not states(scope):
        return None
    sorts = (states(scope), actions(scope), states(scope))
    terms = [outcome(part, scope, sort) for part, sort in zip(parts, sorts, strict=False)]
    for flag in ("rewards", f"reward of {len(terms)}"):
        scope.plan.flag(flag)
    if isinstance(first, State):
        trajectories.record(first.time, scope, acts=True)
    if len(terms) == 2 and scope.plan.has("reward of 3"):
        following = fresh("s′", states(scope), terms[0].free | terms[1].free)
        moves = Apply(paths(scope).dynamics, (following, *terms))
        scope.reading.note("r(s, a) is the mean of r(s, a, s′)")
        return Sum(following, build.mul(moves, trajectories.reward(scope, terms[0], terms[1], following)))
    return trajectories.reward(scope, terms[0], *[*terms[1:], None, None][:2])


def _objective(node: Call, scope: Scope, *, is_declared: bool) -> Term | None:
    head, parts = node.head, node.arguments.all
    is_customary = head.is_bare and head.base in letters.OBJECTIVES
    if not (is_declared or is_customary) or len(parts) != 1 or not laws.picks_law(parts[0], scope):
        return None
    plan, law = scope.plan, laws.law_of(parts[0], scope)
    scope.reading.note(f"{head.base} is the expected return")
    plan.flag("objective")
    sort = sort_named(trajectories.TRAJECTORY, scope)
    trajectory = Var("τ", sort)
    total = trajectories.total_reward(trajectory, scope)
    if not is_declared and not (plan.has("values") or plan.has("rewards")):
        scope.reading.guess(head.base)
    if isinstance(sort, Paths):
        return trajectories.mean_from_start(trajectory, law, total, scope)
    if Name("s") in plan.outcomes or any(space is not None for space, _ in plan.laws):
        scope.reading.doubt(f"{head.base} is not defined.", f"scorecheck: define {head.base}(\\theta) := ...")
    event = laws.Event(trajectory, trajectory, trajectories.TRAJECTORY)
    return Sum(trajectory, build.mul(laws.density(Name("P"), law, [event], (), scope), total))


def _is_density(node: Call, scope: Scope) -> bool:
    head, arguments = node.head, node.arguments
    stem = letters.letter(head.base)
    first = arguments.items[0] if arguments.items else None
    first_stem = first.stem if isinstance(first, Name) else ""
    if isinstance(scope.bound.get(spelled(head)), Law) or f"{spelled(head)}()" in scope.plan.kinds:
        return True
    is_of_action = len(arguments.items) == 2 and "a" in arguments.items[1].mentions
    if stem in ("q", "Q") and (first_stem in ("s", "S") or is_of_action):
        return False
    if stem in letters.DENSITIES or (isinstance(first, Relation) and first.sign == "→"):
        return True
    if any(not laws.picks_law(part, scope) for part in arguments.given):
        return stem in letters.MAYBE_DENSITIES
    if stem in ("T", "𝒯"):
        return len(arguments.items) == 3
    if stem == "Q":
        return len(arguments.items) == 1 and first_stem in ("x", "y", "z", "τ")
    if stem == "μ" and any(
        is_parameter(script, scope) and not laws.is_policy(script, scope) for script in head.sub
    ):
        return False  # A Gaussian's mean, or a deterministic policy.
    return (
        stem in ("d", "ρ", "μ", "ν", "η")
        and first_stem in ("s", "S")
        and (len(arguments.items) == 1 or any("π" in s.mentions for s in head.scripts))
    )


def _exact_value(node: Call, scope: Scope) -> Term | None:
    """Return V^π, Q^π or A^π. A plain V, Q or A is that in one reading, and any critic in another."""
    head, parts = node.head, node.arguments.all
    letter = letters.VALUES.get(letters.letter(head.base))
    if (
        letter is None
        or len(parts) != (1 if letter == "V" else 2)
        or any(laws.picks_law(p, scope) for p in parts)
    ):
        return None
    if Mark("*") in head.scripts:
        raise Unread(f"The optimal {spelled(head)} is not read.")
    policies = [
        script
        for script in head.scripts
        if laws.is_policy(script, scope) or bare(script) in ("μ", "β", "old")
    ]
    policies += [script for script in head.sup if script not in policies and is_parameter(script, scope)]
    if not policies and len(head.sub) == 1 and "θ" in head.sub[0].mentions and head.sub[0] != Name("θ"):
        policies = list(head.sub)
    others = [
        script
        for script in head.scripts
        if script not in policies and bare(script) != "γ" and not is_index(script, scope)
    ]
    if (
        others
        or not isinstance(parts[0], Name | Relation)
        or (not policies and parts[0].mentions.isdisjoint(("s", "S", "s′", "S′", "s′′")))
    ):
        return None
    if not policies and not scope.reading.either("critic", f"{head.base} is the exact {letter}^π"):
        return None
    if policies and letters.HAT in head.base:
        scope.reading.doubt(f"{spelled(head)} is taken for the exact value.")
    if not policies or policies[0] == Name("π"):
        law = _policy_in_force(scope)
    else:
        law = laws.law_of(Name("π", (policies[0],)) if bare(policies[0]) == "old" else policies[0], scope)
    state = outcome(parts[0], scope, states(scope))
    action = outcome(parts[1], scope, actions(scope)) if letter != "V" else None
    value = trajectories.value_function(law, state, action, scope)
    return build.sub(value, trajectories.value_function(law, state, None, scope)) if letter == "A" else value


def _policy_in_force(scope: Scope) -> Law:
    """Return the policy of a V^π whose π is bare. Beside π_old, it may be that."""
    current = laws.law_of(Name("π"), scope)
    written = (
        laws.as_policy(laws.law_of(law, scope), scope) for space, law in scope.plan.laws if space is None
    )
    older = [law for law in written if law.name == "π" and law.parameters]
    law = scope.reading.choose("policy of values", list(dict.fromkeys([current, *older])))
    if law != current:
        scope.reading.note("the values are those of the other policy")
    return law


def _arbitrary(node: Call, scope: Scope) -> Value:
    head, reading = node.head, scope.reading
    if any(isinstance(part, Mark | Relation) for part in node.arguments.all):
        raise Unread(f"{spelled(node)} has an argument that is not read.")
    counts = [script for script in head.scripts if not isinstance(script, Number) and is_index(script, scope)]
    points = [
        script
        for script in head.scripts
        if script not in counts and is_parameter(script, scope) and not laws.is_policy(script, scope)
    ]
    label = without_scripts(head, *counts, *points)
    if any(is_variable(script, scope) and not laws.is_policy(script, scope) for script in label.scripts):
        raise Unread(f"{spelled(head)} has a variable for a subscript, which is not read.")
    is_fitted = bool(points) and letters.letter(head.base) in letters.VALUES
    if any(
        laws.is_policy(part, scope) for part in (*(() if is_fitted else label.scripts), *node.arguments.all)
    ):
        raise Unread(f"{spelled(node)} depends on a policy in an unknown way.", hint=_define(node))
    values = [scope.read(part) for part in node.arguments.all]
    for value, sort in zip(values, reading.functions.get(spelled(label), ()), strict=False):
        if value.guess and not isinstance(sort, type(sort_of(value.term))):
            kind = {"Space": "outcome", "Vectors": "vector"}.get(type(sort).__name__)
            if kind and value.guess not in scope.plan.kinds:
                scope.plan.learn(scope.plan.kinds, value.guess, kind)
    for part, value in zip(node.arguments.all, values, strict=True):
        is_random = isinstance(part, Name) and part.stem in letters.OUTCOMES and scope.is_averaged
        if is_random and value.guess and not scope.kind(part):  # type: ignore[arg-type]
            outcome(part, scope)
    arguments = [
        *map(as_argument, values),
        *(index(p, scope) for p in counts),
        *(parameter(p, scope) for p in points),
    ]
    kind = scope.setting.kinds.get(spelled(head)) or scope.setting.kinds.get(head.base, "")
    is_critic = letters.letter(head.base) in letters.VALUES
    if (not kind and head.base not in letters.ARBITRARY and not is_critic) or (
        not kind
        and (label != Name(head.base) or (head.base in "hg" and is_parameter(node.arguments, scope)))
        and not is_critic
    ):
        reading.guess(spelled(label))
    if not kind and any(
        c.definition not in scope.expanding and not c.is_distant for c in scope.setting.definitions(head.base)
    ):
        reading.guess(spelled(label))
    if scope.plan.has(f"{head.base} with parameters") and not points:
        reading.doubt(f"{head.base} is written both with and without a parameter.")
    if points:
        scope.plan.flag(f"{head.base} with parameters")
    reading.note(f"{spelled(label)} is any {'critic' if is_critic else 'function'}")
    key = f"{spelled(label)}(…)"
    learnt = scope.plan.kinds.get(key, "")
    return shaped(
        label,
        arguments,
        kind or learnt,
        scope,
        guess=None if kind or (is_critic and learnt not in MATRIX_KINDS and head.base != "A") else key,
    )


def _define(node: Call) -> str:
    return f"scorecheck: define {letters.as_latex(spelled(node))} := ..."
