"""Immutable values that are built once, so that equality is identity and hashing costs nothing."""

from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform
from weakref import WeakValueDictionary

_built: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()


class _Interning(type):
    __match_args__: tuple[str, ...]

    def __call__(cls, *args: Any, **named: Any) -> Any:
        if not named and (known := _built.get((cls, *args))) is not None:
            return known
        value = super().__call__(*args, **named)
        return _built.setdefault((cls, *(getattr(value, name) for name in cls.__match_args__)), value)


@dataclass_transform(frozen_default=True, eq_default=False)
class Interned(metaclass=_Interning):
    """A subclass is a frozen dataclass whose instances with equal fields are one object."""

    field_names: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)
        cls.field_names = cls.__match_args__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.field_names)
