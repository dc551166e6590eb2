"""The catalogue of identities. Each is a page in `pages/`, which the checker reads like any document."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scorecheck.derivations.families import Family

__all__ = ["Family"]


def __getattr__(name: str) -> Any:
    # SymPy loads only for those who ask for a family.
    if name != "Family":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from scorecheck.derivations.families import Family

    return Family
