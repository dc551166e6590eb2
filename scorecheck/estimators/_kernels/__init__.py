"""The loops that NumPy cannot make fast. Importing a module of this package imports Numba."""

from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def load(name: str) -> ModuleType:
    """Import a module of kernels on first use, at less cost per call than an import statement."""
    return import_module(f"{__name__}.{name}")
