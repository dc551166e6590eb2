"""Judging a document's lines in order."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from scorecheck.verify.proof.terms import INTEGER, Batches, Paths, Space, Var
from scorecheck.verify.reader import cues, letters, roles
from scorecheck.verify.reader.chains import Link
from scorecheck.verify.reader.context import Context, Premise
from scorecheck.verify.reader.declarations import Preamble
from scorecheck.verify.reader.definitions import Definition, match, refers_to
from scorecheck.verify.reader.extraction import Extraction
from scorecheck.verify.reader.functions import is_textbook
from scorecheck.verify.reader.outline import Failure, Line, outline
from scorecheck.verify.reader.problems import IllFormed, Problem, Unread
from scorecheck.verify.reader.readings import Assertion, Versions
from scorecheck.verify.reader.repairs import repair
from scorecheck.verify.reader.scope import Doubt, Setting
from scorecheck.verify.reader.syntax import Big, Call, Extremum, Gradient, Mark, Name, Node, Number, Relation, spelled
from scorecheck.verify.reader.tokens import Tokens, latex
from scorecheck.verify.reader.verdicts import Ruling, is_proved, rule
from scorecheck.verify.reader.display import displayed
from scorecheck.verify.results import Progress, Step
from scorecheck.verify.statements import Statement

_RETURNS = letters.OBJECTIVES | set(letters.VALUES) | {"G", "R"}
_ZERO = Number(Fraction(0))


@dataclass(frozen=True)
class Judged:
    step: Step
    statement: Statement | None = None
    """The reading that the verdict is about. A definition or an unread step has none."""
    remark: str = ""
    """The author's words on the step's row."""


def judge_document(
    name: str, extraction: Extraction, preamble: Preamble, accept: Collection[str], progress: Progress | None
) -> list[Judged]:
    found = outline(extraction, preamble)
    checker = _Checker(Context(found, extraction), accept)
    lines = [line for line in found.lines if line.links]
    results = [(failure.order, 0, _failed(failure)) for failure in found.failures]
    for number, line in enumerate(lines):
        if progress:
            progress(name, number, len(lines))
        results += [(line.order, 1, judged) for judged in checker.check(line)]
    return [judged for *_, judged in sorted(results, key=lambda result: result[:2])]


def _failed(failure: Failure) -> Judged:
    piece = failure.piece
    ruling = Ruling("skipped") if failure.is_skipped else Ruling.of(failure.problem)
    text = " ".join(piece.text.split())[:300]
    line = piece.lines[min(len(piece.text) - len(piece.text.lstrip("\n")), len(piece.lines) - 1)]
    return Judged(
        Step(
            file=piece.file, line=line, label=piece.label, verdict=ruling.verdict, reading=text, source=text,
            code=ruling.code, reason=ruling.reason, hint=ruling.hint,
        )
    )  # fmt: skip


class _Checker:
    def __init__(self, context: Context, accept: Collection[str]) -> None:
        self.context, self.accept = context, accept
        self.lines = context.outline.lines
        self.antecedents: list[Premise] = []
        """The hypotheses at the start of the current run of ⇒."""
        self.doubt: Doubt | None = None
        self.assumed_until = 0
        for line in self.lines:
            if line.links and line.chain.connector != "⇒" and not (self.is_assumed(line) or self.is_antecedent(line)):
                definition = roles.definition_in(line, 0)
                if definition and self.is_expandable(definition, line.links[0]):
                    context.later.setdefault(definition.head.base, []).append(definition)

    def is_assumed(self, line: Line) -> bool:
        if line.role == "claim" or line.is_note:
            return False
        if roles.is_condition(line) or roles.is_setting(line):
            return True
        is_inline = line.piece.kind == "inline" and not roles.has_operator(line)
        is_about_defined = isinstance(line.sides[0], Call) and line.sides[0].head.base in self.context.later
        return is_inline and not is_about_defined and roles.definition_in(line, 0) is None

    def is_antecedent(self, line: Line) -> bool:
        following = self.lines[line.order + 1] if line.order + 1 < len(self.lines) else None
        return line.chain.connector != "⇒" and roles.is_local(line, following)

    def is_expandable(self, definition: Definition, link: Link) -> bool:
        is_recursive = definition.body is not None and refers_to(definition.body, definition.name)
        return not (is_recursive or link.relation == "←" or roles.is_listing(definition) or is_textbook(definition.name))

    def gather_assumptions(self, line: Line) -> None:
        """Record what this line's sentence assumes, which may come after the formula."""
        for other in self.lines[max(line.order, self.assumed_until) : line.order + 12]:
            is_trailing = other.piece is line.piece and not other.chain.row.tokens[0].text.startswith("&")
            is_trailing = is_trailing or (other.piece.kind == "inline" and not cues.supposes(other.piece)) or other.piece.lead.count("§") == 1
            if other is not line and (other.piece.place.sentence != line.piece.place.sentence or not is_trailing):
                break
            self.assumed_until = other.order + 1
            if other.links and self.is_assumed(other):
                piece = other.piece
                is_stated = piece.kind == "display" or other.role is not None or cues.conditions(piece) or roles.is_aside(other)
                for relation in roles.relations(other):
                    self.context.assume(Premise(relation, piece.place, cues.lasts(piece) or bool(other.role), is_stated))
                if any(isinstance(side, Problem) for side in other.sides) and roles.is_condition(other):
                    for side in other.chain.sides:
                        names = filter(None, (letters.letter_of(token.text) for token in side))
                        self.context.constrained |= dict.fromkeys(names, other.links[0].sign.line)

    def check(self, line: Line) -> Iterator[Judged]:
        context = self.context
        context.enter(line)
        line.role = line.role or next((context.roles[n] for n in sorted(line.names(line.links[0])) if context.roles.get(n) not in (None, "skipped")), None)
        self.gather_assumptions(line)
        if line.chain.connector != "⇒" and not line.is_note:
            self.antecedents, self.doubt, context.local = [], None, []
        if self.is_assumed(line) and line.role != "skipped":
            yield from self.assumed(line)
            return
        for position in range(1, len(line.links)):
            # In `∇J ≈ ĝ = ...`, the name is used before it is defined.
            named = roles.definition_in(line, position)
            if named and named.name is line.sides[position] and not context.earlier(named.name) and self.is_expandable(named, line.links[position]):
                context.define(named)
        rulings = []
        for position, link in enumerate(line.links):
            is_skipped = line.role == "skipped" or any(context.roles.get(name) == "skipped" for name in line.names(link))
            rulings.append(Ruling("skipped") if is_skipped else self.link(line, position))
        if line.implies:
            rulings = self.as_antecedent(line, rulings)
        slips = self.slips(line, rulings)
        for position, ruling in enumerate(rulings):
            is_quiet = line.piece.kind == "inline" and not roles.has_operator(line) and ruling.verdict in ("unread", "undecided")
            if ruling.verdict in ("refuted", "ill-formed") and slips.get(position, position + 1) > position:
                ruling = self.repaired(line, position, ruling)
            elif ruling.verdict == "refuted":
                ruling = replace(ruling, code=rulings[position - 1].code)
            rulings[position] = ruling
            if not is_quiet and not (line.is_note and ruling.verdict == "unread"):
                partner = line.links[slips[position]].sign.line if position in slips else None
                yield self.judged(line, position, ruling, partner)

    def assumed(self, line: Line) -> Iterator[Judged]:
        if line.implies:
            self.antecedents += [Premise(relation, None) for relation in roles.relations(line)]
        if line.piece.kind == "display" and not roles.is_setting(line) and not line.chain.connector:
            for position in range(len(line.links)):
                problem = next((s for s in line.sides[position : position + 2] if isinstance(s, Problem)), None)
                yield self.judged(line, position, Ruling.of(problem) if problem else Ruling("definition", "It is assumed."), None)

    def as_antecedent(self, line: Line, rulings: list[Ruling]) -> list[Ruling]:
        """Take what stands before a ⇒ for a hypothesis if it cannot be meant as a claim."""
        for position, ruling in enumerate(rulings):
            left, right = line.sides[position : position + 2]
            if ruling.verdict in ("unread", "ill-formed"):
                self.doubt = Doubt("The line before ⇒ could not be read.")
            elif isinstance(left, Node) and isinstance(right, Node) and not ruling.holds and line.chain.connector != "⇒":
                is_stationary = right == _ZERO and isinstance(left, Gradient) and position == len(rulings) - 1
                is_stationary = is_stationary and (self.is_antecedent(line) or "θ" not in Mark("").mentions.union(*(v.mentions for v in left.variables if v)))  # type: ignore[attr-defined]
                if (ruling.code == "needs-declaration" or is_stationary) and line.links[position].relation != "≈" and line.role != "claim":
                    self.antecedents.append(Premise(Relation(left, line.links[position].relation, right), None))
                    rulings[position] = Ruling("definition", _LOCAL)
        return rulings

    def link(self, line: Line, position: int) -> Ruling:
        link = line.links[position]
        definition = roles.definition_in(line, position)
        if definition and self.is_antecedent(line) and link.relation == "=" and not is_textbook(definition.name):
            self.context.local.append(definition)
            return Ruling("definition", _LOCAL)
        self.note_discount(line, position)
        if definition and (ruling := self.definition(line, position, definition)):
            return ruling
        return self.claim(line, position)

    def note_discount(self, line: Line, position: int) -> None:
        name, body = line.sides[0], line.sides[position + 1]
        head = name.head if isinstance(name, Call) else name
        if isinstance(head, Name) and head.base in _RETURNS and isinstance(body, Node) and not body.mentions.isdisjoint(letters.REWARDS):
            if "γ" in body.mentions:
                self.context.is_discounted = True
            elif head.base in letters.OBJECTIVES and "τ" not in "".join(spelled(p) for p in body.walk() if isinstance(p, Call) and p.head.base == "R"):
                self.context.is_discounted = False

    def definition(self, line: Line, position: int, definition: Definition) -> Ruling | None:
        """Return the ruling on `name = ...`, or None if that is a claim like any other."""
        context, link, name = self.context, line.links[position], definition.name
        defines = Ruling("definition", f"It defines {spelled(name)}.")
        if roles.is_listing(definition) or roles.is_update(definition, link.relation):
            return defines
        is_forced = link.relation in roles.DEFINING or line.role == "definition"
        is_recursive = definition.body is not None and refers_to(definition.body, name)
        old = context.earlier(name)
        is_value = definition.head.base in letters.VALUES and isinstance(name, Call) and "s" in {m.lower() for m in name.mentions}
        if is_textbook(name) or (is_value and not old):
            is_named = is_forced or (cues.names(line.piece) and position == 0)
            ruling = self.claim(line, position)
            if ruling.holds or not (is_named or (not is_textbook(name) and not is_recursive)):
                if ruling.holds and not is_textbook(name) and not is_recursive:
                    context.define(definition)
                return defines if is_forced else ruling
            if is_textbook(name) and ruling.verdict != "refuted" and ruling.code != "needs-declaration":
                return replace(defines, reason=f"{spelled(name)} keeps its textbook meaning.") if ruling.verdict == "undecided" else ruling
        elif not is_forced and any(definition.head.base in one.relation.mentions for one in self.antecedents):
            return None
        elif not is_forced and is_recursive and (old or definition.head.base == "G"):
            return None
        own = self.well_formed(line, position, definition)
        if old and not is_forced and own.verdict != "ill-formed":
            return self.again(line, position, definition, old) or own
        if own.verdict == "definition" and roles.is_density(definition):
            own = self.normalised(line, definition) or own
        if own.verdict in ("definition", "unread"):
            has_rival = definition.body is None and position + 1 < len(line.links)
            later = line.sides[position + 2] if has_rival else None
            context.define(replace(definition, body=None if is_recursive else later if isinstance(later, Node) else definition.body))
        return own

    def again(self, line: Line, position: int, definition: Definition, old: Definition) -> Ruling | None:
        """Judge `name = ...` for a name that has a definition. Return None if it is given a new one."""
        if (definition.name, definition.body) == (old.name, old.body):
            return None
        ruling = self.claim(line, position)
        is_instance = match(definition.name, old.name) is None and definition.name != old.name
        is_instance |= isinstance(definition.name, Call) and any(isinstance(part, Number) for part in definition.name.arguments.walk())
        if ruling.holds:
            is_estimator = ruling.statement and any(isinstance(v.sort, Batches) for v in ruling.statement.right.term.free)
            if ruling.verdict == "loose" and is_estimator:
                self.context.define(definition)
            return ruling
        if is_instance or position or line.chain.connector == "⇒":
            return ruling
        piece = line.piece
        if cues.redefines(piece) or roles.is_aside(line) or piece.kind == "inline" or (old.place.section != piece.place.section and not (piece.gap.strip() and cues.follows(piece))):
            self.context.define(definition)
            return None
        if cues.follows(piece):
            return ruling
        self.context.define(definition)
        doubt = Doubt(f"{spelled(old.name)} is {old.where}, and may be defined anew here.", "scorecheck: definition   or   scorecheck: claim")
        return ruling.doubted(doubt)

    def well_formed(self, line: Line, position: int, definition: Definition) -> Ruling:
        """Read a definition's body on its own."""
        body, name = definition.body, spelled(definition.name)
        if body is None:
            return Ruling.of(next(side for side in line.sides[position : position + 2] if isinstance(side, Problem)))
        defines = Ruling("definition", f"It defines {name}.")
        problem: Problem | None = None
        for _, version in zip(range(6), Versions(Assertion(body, "=", body), self.context.setting(line)), strict=False):
            if version.statement:
                stray = _stray_index(definition, version.statement) if line.piece.kind == "display" else None
                return Ruling.of(stray) if stray else replace(defines, regrouped=version.regrouped)
            problem = problem or version.problem
        assert problem
        if isinstance(body, Extremum) and problem.code != "over-limit":
            return defines  # It names an optimiser, whatever the objective.
        return Ruling.of(Unread(problem.message, code=problem.code) if problem.code == "shape-clash" else problem)

    def normalised(self, line: Line, definition: Definition) -> Ruling | None:
        name = definition.name
        assert isinstance(name, Call) and definition.body
        outcomes = tuple(item for item in name.arguments.items if isinstance(item, Name) and item.stem not in (*letters.PARAMETERS, "s"))
        if not outcomes:
            return None
        ruling = rule(Assertion(Big(False, outcomes, None, definition.body), "=", Number(Fraction(1))), self.context.setting(line))
        is_free = definition.body.mentions.isdisjoint(name.base for name in outcomes)
        if ruling.code == "needs-declaration" and is_free and self.context.members:
            setting = self.context.setting(line)
            kinds = {**dict.fromkeys(ruling.guessed, "function"), **setting.kinds}
            ruling = rule(Assertion(Big(False, outcomes, None, definition.body), "=", Number(Fraction(1))), replace(setting, kinds=kinds))
        if ruling.verdict != "refuted" or not (is_free or not any(isinstance(p, Name) and p.base in "σμ" for p in definition.body.walk())):
            return None
        reason = f"A density sums to 1 over {', '.join(map(spelled, outcomes))}, and this one does not."
        return replace(ruling, code="not-normalised", reason=reason)

    def assertion(self, line: Line, position: int, left: Node, right: Node) -> Assertion:
        first = line.sides[0]
        if position == 0 and isinstance(left, Extremum) and not left.is_argument and not isinstance(right, Extremum):
            # A min on a chain's first side alone is meant for every side, unless the next is its value.
            is_value = right.mentions.isdisjoint(name for part in left.over for name in part.mentions)
            if first is left and (not is_value or letters.HAT in "".join(right.mentions)) or first is not left and not is_value:
                left = left.body
        relation = line.links[position].relation
        return Assertion(left, "=" if relation in ("≡", ":=", "=:") else relation, right)

    def claim(self, line: Line, position: int) -> Ruling:
        link, context = line.links[position], self.context
        left, right = line.sides[position : position + 2]
        if isinstance(left, Problem) or isinstance(right, Problem):
            problems = [side for side in (right, left) if isinstance(side, Problem)]
            if not line.chain.sides[position]:
                return Ruling.of(Unread("The relation continues no formula.", code="broken-formula"))
            return Ruling.of(problems[0])
        if link.relation not in (*roles.JUDGED, ":=", "=:"):
            return Ruling.of(Unread(f"The relation {link.relation} is not judged."))
        assertion, setting = self.assertion(line, position, left, right), context.setting(line)
        ruling = rule(assertion, setting)
        if ruling.holds or ruling.verdict == "unread":
            return ruling
        ruling = self.under_premises(line, assertion, setting, ruling)
        doubt = None if line.role == "claim" else self.doubt_about(line, link, ruling)
        if ruling.code == "needs-declaration":
            context.constrained |= {name[0]: link.sign.line for name in ruling.guessed}
        ruling = ruling.doubted(doubt) if doubt else ruling
        if ruling.code == "needs-declaration" and assertion.relation == "=" and not line.is_note:
            context.assume(Premise(Relation(left, "=", right), line.piece.place, is_stated=False))
        return ruling

    def premises(self, line: Line, assertion: Assertion, ruling: Ruling) -> tuple[list[Premise], list[Premise]]:
        """Return the premises that surely hold for a step, and all that may."""
        symbols = ruling.symbols | assertion.left.mentions | assertion.right.mentions
        every = [*self.context.premises_of(symbols), *self.antecedents]
        return [premise for premise in every if premise.is_firm(line.piece.place)], every

    def under_premises(self, line: Line, assertion: Assertion, setting: Setting, ruling: Ruling) -> Ruling:
        firm, every = self.premises(line, assertion, ruling)
        if firm:
            ruling = rule(replace(assertion, premises=tuple(dict.fromkeys(one.relation for one in firm))), setting)
        if ruling.verdict == "refuted" and len(every) > len(firm):
            if rule(replace(assertion, premises=tuple(one.relation for one in every)), setting).verdict != "refuted":
                other = next(one.relation for one in reversed(every) if one not in firm)
                typed = letters.as_latex(spelled(other))
                return ruling.doubted(Doubt(f"{spelled(other)} may still be assumed.", f"scorecheck: assume {typed}"))
        return ruling

    def doubt_about(self, line: Line, link: Link, ruling: Ruling) -> Doubt | None:
        if line.is_enclosed:
            return Doubt("The note may speak of the term within its sum or expectation.")
        if link.relation in (":=", "=:"):
            return Doubt("The sign says that it is a definition, but it names nothing.")
        for name in sorted(ruling.guessed):
            if (where := self.context.constrained.get(name[0], link.sign.line)) != link.sign.line:
                return Doubt(f"Line {where} may say what {name} is.")
        return self.doubt or cues.doubt_from(link.row.piece, self.context.words(line))

    def slips(self, line: Line, rulings: Sequence[Ruling]) -> dict[int, int]:
        """Pair each two adjacent refuted links that hold once their shared side is skipped."""
        pairs: dict[int, int] = {}
        for position in range(len(rulings) - 1):
            if position not in pairs and all(one.verdict == "refuted" for one in rulings[position : position + 2]):
                left, right = line.sides[position], line.sides[position + 2]
                assert isinstance(left, Node) and isinstance(right, Node)
                if is_proved(self.assertion(line, position, left, right), self.context.setting(line), tries=8):
                    pairs |= {position: position + 1, position + 1: position}
        return pairs

    def repaired(self, line: Line, position: int, ruling: Ruling) -> Ruling:
        if ruling.code not in (None, "shape-clash"):
            return ruling
        context, setting = self.context, self.context.setting(line)

        def proved(*sides: Tokens) -> bool:
            assertion = self.assertion(line, position, *map(context.outline.parse, sides))
            premises = tuple(one.relation for one in self.premises(line, assertion, ruling)[0])
            return is_proved(replace(assertion, premises=premises), setting, tries=2)

        found = repair(line.chain.sides[position : position + 2], proved)
        if found is None:
            return replace(ruling, code=ruling.code or "false-step")
        return replace(ruling, code=ruling.code or found[0], hint=found[1])

    def judged(self, line: Line, position: int, ruling: Ruling, partner: int | None) -> Judged:
        link = line.links[position]
        source = latex([*line.chain.sides[position], link.sign._replace(spaced=True), *link.right])
        sides = zip(line.sides[position:], line.chain.sides[position : position + 2], strict=False)
        texts = [displayed(side, ruling.regrouped) if isinstance(side, Node) else latex(tokens) for side, tokens in sides]
        reading = f" {link.relation} ".join(text if len(text) < 1000 else text[:1000] + " …" for text in texts)
        hint = ruling.hint
        if hint and hint.startswith("scorecheck:"):
            hint = f"in a comment before it, write   {hint}"
        step = Step(
            file=link.row.piece.file,
            line=link.sign.line,
            label=link.label,
            verdict=ruling.verdict,
            reading=reading,
            assumptions=ruling.assumptions,
            source=source,
            code=ruling.code,
            reason=ruling.reason,
            counterexample=ruling.counterexample,
            hint=hint,
            same_slip_as=partner,
            accepted=ruling.code is not None and ruling.code in {*self.accept, *self.context.accepted},
        )
        return Judged(step, ruling.statement, link.row.remark)


_LOCAL = "It is assumed for what follows ⇒."


def _stray_index(definition: Definition, statement: Statement) -> IllFormed | None:
    """Find an index that a definition's body has and its name lacks."""
    free = sorted(statement.left.term.free - set(statement.indices), key=lambda variable: variable.name)
    own = definition.name.mentions
    strays = [v for v in free if v.name in letters.SAMPLE_INDICES | {"k"} and v.name not in own]
    for stray in strays:
        if isinstance(stray.sort, Space) and own & letters.SAMPLE_INDICES:
            hint = f"{min(own & letters.SAMPLE_INDICES)} may be meant for {stray.name}."
            return IllFormed(f"The right side has the index {stray.name}, and the left does not.", code="stray-index", hint=hint)
        has_batch = any(isinstance(v.sort, Batches) for v in free)
        if stray.sort is INTEGER and has_batch and any(_is_trajectory(v) for v in free):
            message = f"The right side mixes sample {stray.name} with an unnumbered τ, and the left has no {stray.name}."
            return IllFormed(message, code="stray-index", hint="use one τ throughout.")
    return None


def _is_trajectory(variable: Var) -> bool:
    return isinstance(variable.sort, Paths) or (isinstance(variable.sort, Space) and variable.sort.name == "trajectories")
