"""Turning arguments into arrays, with errors that name the argument."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Flags: TypeAlias = NDArray[np.bool_]

FLOAT32, FLOAT64, BOOL = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.bool_)
# The relative error of a sum of products in each type, with room to spare.
ROUND_OFF = {dtype: 16 * float(np.finfo(dtype).eps) for dtype in (FLOAT32, FLOAT64)}


def as_array(name: str, value: ArrayLike) -> NDArray[Any]:
    """Return `value` as an array, sharing the memory of an array or a CPU tensor."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; pass a plain array")
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return np.from_dlpack(value)  # type: ignore[arg-type]
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"{name} cannot be read as an array on the CPU: {error}") from None


def as_floats(names: tuple[str, ...], *values: Any) -> tuple[Floats, ...]:
    """Return the values as arrays of one float type.

    That is float32 where no float among them is wider, and float64 otherwise. Integers follow the floats.
    """
    dtype = getattr(values[0], "dtype", None)
    if dtype is FLOAT32 or dtype is FLOAT64:
        for value in values:
            if type(value) is not np.ndarray or value.dtype is not dtype:
                break
        else:
            return values
    arrays = [as_array(name, value) for name, value in zip(names, values, strict=False)]
    for name, array in zip(names, arrays, strict=False):
        if array.dtype.kind not in "fiub":
            raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    widest = max((array.itemsize for array in arrays if array.dtype.kind == "f"), default=8)
    return tuple(array.astype(FLOAT32 if widest <= 4 else FLOAT64, copy=False) for array in arrays)


def as_flags(name: str, value: ArrayLike, shape: tuple[int, ...], like: str = "") -> Flags:
    """Return booleans, or numbers that are all 0 or 1, as booleans of the shape of the argument `like`."""
    array = value if type(value) is np.ndarray else as_array(name, value)
    if array.shape != shape:
        raise wrong_shape(name, array, f"{shape}, like {like}" if like else shape)
    if array.dtype is BOOL:
        return array
    flags: Flags = array == 1
    if array.dtype.kind not in "fiub" or np.count_nonzero(flags) + np.count_nonzero(array == 0) != array.size:
        raise ValueError(f"{name} must hold booleans, or only 0 and 1")
    return flags


def wrong_shape(name: str, array: NDArray[Any], expected: object) -> ValueError:
    return ValueError(f"{name} has shape {array.shape}; expected {expected}")


def as_number(name: str, value: Any, highest: float = np.inf) -> float:
    """Return a number from 0 to `highest` as a float."""
    if type(value) is not float:
        (array,) = as_floats((name,), value)
        if array.ndim:
            raise wrong_shape(name, array, "one number")
        value = float(array)
    if not 0.0 <= value <= highest:
        raise ValueError(f"{name} must be from 0 to {highest:g}, not {value}")
    return value  # type: ignore[no-any-return]


def check_batch(mask: ArrayLike | None, *arrays: tuple[str, tuple[int, ...]]) -> Flags | None:
    """Check that leading shapes, each (B, T) or (B,), describe one batch; return its [B, T] mask, if any."""
    reference, batch = arrays[0]
    for name, shape in arrays:
        if not (0 < len(shape) < 3 and shape[0]):
            raise ValueError(f"{name} is for a batch of shape {shape}; expected [B, T] or [B], with B ≥ 1")
        if shape != batch:
            if shape[:1] != batch[:1] or len(shape) == len(batch):
                raise ValueError(f"{name} is for a batch of shape {shape}, but {reference} for {batch}")
            if len(shape) > len(batch):
                reference, batch = name, shape
    if mask is None:
        return None
    if len(batch) != 2:
        raise ValueError("mask was given, but no other argument has a time axis")
    return as_flags("mask", mask, batch, reference)


def without_padding(array: Floats, mask: Flags | None) -> Floats:
    """Return a [B, T] or [B, T, P] array with 0 in its padding, whatever stood there."""
    if mask is None:
        return array
    return np.where(mask if array.ndim == 2 else mask[:, :, None], array, 0)


@lru_cache(maxsize=8)
def discounts(gamma: float, horizon: int, dtype: np.dtype[Any]) -> Floats:
    """Return γ^t for each step, read-only because it is shared."""
    with np.errstate(under="ignore"):
        powers: Floats = (gamma ** np.arange(horizon)).astype(dtype)
    powers.flags.writeable = False
    return powers


def episode_returns(rewards: Floats, mask: Flags | None, gamma: float) -> Floats:
    """Return Σ_t γ^t r_t for each row of [B, T] rewards. [B] rewards are such sums already."""
    gamma = as_number("gamma", gamma, 1.0)
    if rewards.ndim == 2:
        totals: Floats = without_padding(rewards, mask).dot(discounts(gamma, rewards.shape[1], rewards.dtype))
        return totals
    if gamma != 1.0:
        raise ValueError(
            "gamma cannot discount rewards of shape [B]; pass [B, T] rewards, or leave gamma at 1"
        )
    return rewards
