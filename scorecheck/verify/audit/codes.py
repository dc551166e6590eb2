"""What each finding code and practice means, for `scorecheck explain`. Standard library only."""

import importlib
import pkgutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Explanation:
    title: str
    """One line: what is wrong, or what the practice is."""
    lesson: str
    """A paragraph: why it matters, with a small example."""
    help: str
    """One line: what to do. Findings show it as their hint."""


def explanations() -> dict[str, Explanation]:
    """Every code and practice, from the `CODES` table of each `codes_*` module beside this one."""
    table: dict[str, Explanation] = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name.startswith("codes_"):
            table |= importlib.import_module(f"{__package__}.{module.name}").CODES
    return dict(sorted(table.items()))
