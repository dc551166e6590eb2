"""The one exception that means "the call was wrong or the tool could not run" (exit code 2)."""

import difflib
from collections.abc import Iterable


class ScorecheckError(Exception):
    """Bad input or a missing requirement. The message names the cause and is shown without a traceback."""


def require_known(what: str, name: str, known: Iterable[str]) -> None:
    """Refuse a name that is not among the known ones, and offer the nearest."""
    choices = list(known)
    if name not in choices:
        nearest = difflib.get_close_matches(name, choices, n=1)
        guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ScorecheckError(f"Unknown {what} {name!r}.{guess} Choose from: {', '.join(choices)}.")
