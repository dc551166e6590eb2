"""The geometry of the HTML report's plots. The template draws them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from scorecheck.verify.results import Audit, Comparison, Result

Point = tuple[float, float]

# The drawing area inside a 340 by 260 picture.
LEFT, RIGHT, TOP, BOTTOM = 62, 324, 14, 214


@dataclass(frozen=True)
class Axis:
    """A linear or logarithmic map from values to pixels."""

    title: str
    ticks: list[float]
    start: int
    end: int
    logarithmic: bool = False

    def pixel(self, value: float) -> float:
        warp = math.log if self.logarithmic else float
        low, high = warp(self.ticks[0]), warp(self.ticks[-1])
        return round(self.start + (self.end - self.start) * (warp(value) - low) / (high - low), 1)


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    points: list[Point]
    diagonal: bool
    """Whether to draw y = x; otherwise the points are joined."""


def plots_of(result: Result) -> Iterator[Plot]:
    if isinstance(result, Audit):
        details = result.details
        if points := _finite(zip(details.get("truth", ()), details.get("estimate", ()), strict=False)):
            quantity = {"returns": "return", "value": "value", "fisher": "product"}.get(
                result.kind, "gradient"
            )
            yield _against(f"Estimated against true {quantity}", "truth", "mean of the estimate", points)
        for name, round_off in (("bias", result.tolerance or 0.0), ("variance", 0.0)):
            if points := _finite(details.get(f"{name}_by_batch_size", ())):
                yield _by_batch_size(name, sorted(points), max(round_off, 1e-12))
    elif isinstance(result, Comparison) and (points := _finite(result.details.get("variances", ()))):
        first, second = (target.rpartition(":")[2] for target in result.targets)
        yield _against("Variance in each world", first, second, points)


def _finite(pairs: Iterable[Sequence[float | None]]) -> list[Point]:
    """Return the points that axes can span without overflow."""
    return [(x, y) for x, y in pairs if x is not None and y is not None and abs(x) + abs(y) < 1e100]


def _against(title: str, x_title: str, y_title: str, points: list[Point]) -> Plot:
    values = [value for point in points for value in point]
    logarithmic = min(values) > 1e-12 and max(values) > 1000 * min(values)
    ticks = _powers(values, 10) if logarithmic else _round_ticks(values)
    x, y = Axis(x_title, ticks, LEFT, RIGHT, logarithmic), Axis(y_title, ticks, BOTTOM, TOP, logarithmic)
    return Plot(title, x, y, points, diagonal=True)


def _by_batch_size(name: str, points: list[Point], round_off: float) -> Plot:
    x = Axis("batch size", _powers([size for size, _ in points], 2), LEFT, RIGHT, logarithmic=True)
    # Round-off would fill the picture and look like a bias.
    points = [(size, value if abs(value) > round_off else 0.0) for size, value in points]
    y = Axis(name, _round_ticks([value for _, value in points]), BOTTOM, TOP)
    return Plot(f"{name.capitalize()} against batch size", x, y, points, diagonal=False)


def _round_ticks(values: Sequence[float]) -> list[float]:
    """Return about five round numbers that span the values and zero."""
    low, high = min(0.0, *values), max(0.0, *values)
    if high - low < 1e-100:
        high = 1.0
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (unit * factor) <= 5)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _powers(values: Sequence[float], base: int) -> list[float]:
    """Return at most seven or so powers of the base that span the values."""
    low = math.floor(math.log(min(values), base) + 1e-9)
    high = max(low + 1, math.ceil(math.log(max(values), base) - 1e-9))
    stride = math.ceil((high - low) / 6)
    return [float(base) ** power for power in range(low, high + stride, stride)]
