"""One self-contained page, with no script: MathML for the mathematics and inline SVG for the plots."""

from collections import defaultdict
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup
from math_core import LatexError, LatexToMathML

from scorecheck import __version__
from scorecheck.cli.formats import plots
from scorecheck.cli.formats.entries import Entry, assumptions_of, conclusion, entries_of, printable, tally
from scorecheck.cli.report import Report

_CONVERTER = LatexToMathML(macros={"mbox": r"\text"}, allow_unreliable_rendering=True, fancy_error=False)
# The converter recurses on nesting, and no display that fits a page is longer.
_LONGEST_FORMULA = 4000


def render(report: Report, *, fragment: bool = False) -> str:
    """Return the page, or with `fragment` the part of it that a notebook embeds."""
    entries = entries_of(report)
    sections: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        sections[(entry.steps[0].derivation or entry.steps[0].file) if entry.steps else ""].append(entry)
    return _template().render(
        fragment=fragment,
        version=__version__,
        conclusion=conclusion(report),
        exit_code=report.exit_code,
        tally=tally(entries),
        sections=sections,
        derivations={derivation.name: derivation for derivation in report.derivations},
    )


def typeset(latex: str) -> Markup | None:
    """Return a formula as MathML, or None if it cannot be typeset. The converter escapes any text in it."""
    if not latex.strip() or len(latex) > _LONGEST_FORMULA:
        return None
    try:
        return Markup(_CONVERTER.convert_with_local_state(printable(latex), displaystyle=True))
    except LatexError:
        return None


def _closed_form(form: Any) -> Markup | str:
    from sympy import latex

    return typeset(latex(form)) or str(form)


def _printable_value(value: object) -> object:
    return printable(value) if type(value) is str else value


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("scorecheck.cli.formats", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable_value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        typeset=typeset, closed_form=_closed_form, plots=plots, assumptions_of=assumptions_of
    )
    return environment.get_template("report.html")
