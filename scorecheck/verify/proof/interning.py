"""Immutable values that are built once, so that equality is identity and hashing costs nothing."""

from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform
from weakref import KeyedRef

# Not a WeakValueDictionary, whose methods are slow enough to dominate a proof.
_built: dict[tuple[Any, ...], Any] = {}


def _forget(reference: Any, built: dict[tuple[Any, ...], Any] = _built) -> None:
    # The table is a default, since the module's names may be gone when this runs at exit.
    if built.get(key := reference.key) is reference:
        del built[key]


class _Interning(type):
    __match_args__: tuple[str, ...]

    def __call__(cls, *args: Any, **named: Any) -> Any:
        if named or len(args) != len(cls.__match_args__):
            complete = super().__call__(*args, **named)
            args = tuple([getattr(complete, name) for name in cls.__match_args__])
        reference = _built.get(key := (cls, *args))
        value: Any = reference and reference()
        if value is None:
            value = object.__new__(cls)  # type: ignore[arg-type]
            value.__dict__.update(zip(cls.__match_args__, args, strict=True))
            value.finish()
            _built[key] = KeyedRef(value, _forget, key)
        return value


@dataclass_transform(frozen_default=True, eq_default=False)
class Interned(metaclass=_Interning):
    """A subclass is a frozen dataclass whose instances with equal fields are one object."""

    field_names: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)
        cls.field_names = cls.__match_args__

    def finish(self) -> None:
        """Work out what follows from the fields, once."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.field_names)
