"""Finds the catalogue's pages, and proves them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scorecheck.errors import require_known
from scorecheck.verify.memory import rare_collections
from scorecheck.verify.results import Progress, Step

if TYPE_CHECKING:
    from scorecheck.derivations.families import Family
    from scorecheck.verify.statements import Statement

PAGES = Path(__file__).parent / "pages"
# A tag in lower-case letters names a formula. Any other, such as b*, names a quantity with a closed form.
_FORMULA_TAG = re.compile(r"[a-z][a-z0-9-]*")


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    text: str


@dataclass(frozen=True)
class Derivation:
    """One identity, proved step by step."""

    name: str
    title: str
    steps: tuple[Step, ...]
    closed_forms: dict[str, Any]
    """SymPy expressions for what the page labels, such as b* and G."""
    statements: tuple[Statement, ...] = field(repr=False)
    family: Family | None = field(repr=False)

    @cached_property
    def equations(self) -> tuple[Any, ...]:
        """The steps as SymPy equations, on the family or else on three outcomes with any smooth density."""
        from scorecheck.derivations.families import arbitrary
        from scorecheck.derivations.reproduction import equation

        found = [equation(statement, self.family or arbitrary()) for statement in self.statements]
        return tuple(each for each in found if each is not None)


def names() -> list[str]:
    """Return the identities' names, in the order of the index page."""
    return re.findall(r"\]\(([\w-]+)\.md\)", (PAGES / "README.md").read_text(encoding="utf-8"))


def entry(name: str) -> Entry:
    require_known("identity", name, names())
    text = (PAGES / f"{name}.md").read_text(encoding="utf-8")
    return Entry(name, text.partition("\n")[0].removeprefix("# "), text)


def derive(
    wanted: Iterable[str] = (), *, family: Family | str | None = None, progress: Progress | None = None
) -> list[Derivation]:
    """Prove the named identities, by default all, and reproduce them on the family if one is given."""
    entries = [entry(name) for name in dict.fromkeys(wanted) or names()]
    chosen = None
    if family is not None:
        from scorecheck.derivations.families import resolve

        chosen = resolve(family)
    derivations = []
    with rare_collections():
        for finished, each in enumerate(entries):
            if progress:
                progress(f"Proving {each.name}", finished, len(entries))
            derivations.append(_prove(each, chosen))
    return derivations


def _prove(page: Entry, family: Family | None) -> Derivation:
    from scorecheck.verify.check import judged_text

    steps, statements, closed_forms = [], [], {}
    for judged in judged_text(page.text, name=f"scorecheck/derivations/pages/{page.name}.md"):
        remark = judged.remark and f"{judged.remark[0].upper()}{judged.remark[1:]}."
        # The definitions are printed as steps of their own.
        assumptions = tuple(each for each in judged.step.assumptions if " is as defined on line " not in each)
        step, statement = (
            replace(judged.step, derivation=page.name, assumptions=assumptions),
            judged.statement,
        )
        reasons = [remark, step.reason]
        if statement is None or step.verdict != "proved":
            steps.append(step)
            continue
        statements.append(statement)
        if statement.left.optimum and not statement.indices:
            from scorecheck.derivations.solving import stationary_point

            if solved := stationary_point(statement):
                reasons.append("SymPy solves for the same stationary point.")
                closed_forms[step.label or str(step.line)] = solved
        if family:
            from scorecheck.derivations.reproduction import reproduce

            is_quantity = bool(step.label and not _FORMULA_TAG.fullmatch(step.label))
            sentence, form = reproduce(statement, family, closed_form=is_quantity)
            reasons.append(sentence)
            if step.label and form is not None:
                closed_forms[step.label] = form
        steps.append(replace(step, reason=" ".join(filter(None, reasons))))
    return Derivation(page.name, page.title, tuple(steps), closed_forms, tuple(statements), family)
