"""The geometry of the site's charts. Places run from 0 to 100, so text keeps its size at any width."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from artbench.board.site.rows import Row
from artbench.board.site.tables import grouped

MAX_TICKS = 6
LEAST_SHARE_SPAN = 0.04
# Each for a light page, then for a dark one.
PALETTE = [
    *[("#23746b", "#63bfb2"), ("#b8452c", "#ee8a6f"), ("#3563a8", "#82aaec"), ("#b5830a", "#e5b94e")],
    *[("#7d4a9e", "#be94df"), ("#6c8f22", "#a9cb62"), ("#c94f8a", "#f293c0"), ("#38342e", "#ddd7ca")],
    *[("#2b9ac4", "#6fd6f5"), ("#8c6a4f", "#b08f72"), ("#e8772e", "#ffa94d"), ("#8a8f99", "#8a8f99")],
    *[("#7a1434", "#e0566f"), ("#2fb36b", "#3fdc85")],
]
COLOURS = len(PALETTE)
# Nothing can check a result's losses and timings, so figures hold them to what an axis can show.
LARGEST_VALUE = 1e9
# In pixels: the least height of a plot that names its points, and the room that a name takes.
PLOT_HEIGHT = 300
LETTER_WIDTH, LINE_HEIGHT, MARKER_REACH = 6.4, 13, 6


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        scale: Callable[[ArrayLike], NDArray[np.float64]] = np.log if self.log else np.asarray
        low, high = scale([self.low, self.high])
        places: NDArray[np.float64] = np.round(100 * np.clip((scale(values) - low) / (high - low), 0, 1), 1)
        return places


def linear_axis(title: str, values: Iterable[float], unit: str = "", least_span: float = 0.01) -> Axis:
    """An axis with round ends that holds `values`. With the unit "%", values are shares."""
    low, *_, high = sorted([*values] * 2)
    span = max(high - low, least_span)
    power = 10.0 ** math.floor(math.log10(span / MAX_TICKS))
    step = next(power * size for size in (1, 2, 5, 10, 20) if span / (power * size) < MAX_TICKS)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    shown = 100 if unit == "%" else 1
    ticks = {n * step: f"{n * step * shown:,g}{unit}" for n in range(first, last + 1)}
    return Axis(title, first * step, last * step, ticks)


def share_axis(title: str, shares: Iterable[float]) -> Axis:
    held = [min(max(share, 0), 1) for share in shares]
    # A narrower axis would make a gulf of a tenth of a point.
    middle = min(max((min(held) + max(held)) / 2, LEAST_SHARE_SPAN / 2), 1 - LEAST_SHARE_SPAN / 2)
    return linear_axis(title, [middle - LEAST_SHARE_SPAN / 2, middle + LEAST_SHARE_SPAN / 2, *held], "%")


def log_axis(title: str, values: Sequence[float]) -> Axis:
    low, high = min(values) / 1.6, max(values) * 1.6  # wide enough for two ticks, without which it has no scale
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for sizes in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [tick for power in powers for size in sizes if low <= (tick := size * 10.0**power) <= high]
        if len(ticks) <= MAX_TICKS:
            break
    spaced = ticks[:: math.ceil(len(ticks) / MAX_TICKS) or 1]
    return Axis(title, low, high, {tick: f"{tick:,g}" for tick in spaced}, log=True)


class Style(NamedTuple):
    colour: int
    transformer: bool = False
    """Drawn with squares and dashes."""

    def __str__(self) -> str:
        return f"c{self.colour % len(PALETTE)}" + (" transformer" if self.transformer else "")


class PointName(NamedTuple):
    text: str
    series: "Series"
    x: float
    y: float
    dx: int
    """From the point to the text's anchor, in pixels."""
    dy: int
    anchor: str


@dataclass(frozen=True, kw_only=True)
class Series:
    label: str
    style: Style
    names: Sequence[str] = ()
    """Of its points, if they stand alone with no line through them."""
    x: Sequence[float]
    y: Sequence[float]
    error: Sequence[float]
    """Drawn as a band on both sides of the line."""

    @property
    def edges(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return np.subtract(self.y, self.error), np.add(self.y, self.error)


def extent(series: Iterable[Series]) -> list[float]:
    return [float(end) for each in series for low, high in [each.edges] for end in (low.min(), high.max())]


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    series: Sequence[Series]
    markers: bool = False

    def places(self, x: ArrayLike, y: ArrayLike) -> list[tuple[float, float]]:
        """Measured from the top left, as in SVG."""
        return list(zip(self.x.place(x).tolist(), (100 - self.y.place(y)).round(1).tolist(), strict=True))

    @property
    def is_scatter(self) -> bool:
        return any(series.names for series in self.series)

    def point_names(self, width: float) -> list[PointName]:
        """Each name goes beside its point where it covers nothing. One that finds no such place is left out."""
        points = [
            (name, series, *place)
            for series in sorted(self.series, key=lambda series: len(series.names))  # the rare kinds get room first
            for name, place in zip(series.names, self.line(series), strict=False)
        ]
        taken = [_Box(x * width / 100, y * PLOT_HEIGHT / 100, MARKER_REACH, MARKER_REACH) for *_, x, y in points]
        names = []
        for (name, series, x, y), marker in zip(points, taken.copy(), strict=True):
            reach = len(name) * LETTER_WIDTH / 2
            for side, dy in (1, 0), (-1, 0), (0, -13), (0, 13), (1, -10), (-1, -10), (1, 10), (-1, 10):
                box = _Box(marker.x + side * (9 + reach), marker.y + dy, reach, LINE_HEIGHT / 2)
                if reach <= box.x <= width - reach and not any(map(box.meets, taken)):
                    taken.append(box)
                    names.append(PointName(name, series, x, y, 9 * side, dy + 4, ("middle", "start", "end")[side]))
                    break
        return names

    def line(self, series: Series) -> list[tuple[float, float]]:
        return self.places(series.x, series.y)

    def band(self, series: Series) -> list[tuple[float, float]]:
        low, high = series.edges
        return self.places(series.x, high) + self.places(series.x, low)[::-1]


class _Box(NamedTuple):
    x: float
    y: float
    half_width: float
    half_height: float

    def meets(self, other: "_Box") -> bool:
        across, down = abs(self.x - other.x), abs(self.y - other.y)
        return across < self.half_width + other.half_width and down < self.half_height + other.half_height


class DotGroup(NamedTuple):
    title: str
    dots: list[tuple[str, Row]]


@dataclass(frozen=True)
class DotChart:
    axis: Axis
    groups: list[DotGroup]


@dataclass(frozen=True)
class ClassTable:
    columns: list[str]
    rows: list[tuple[str, list[float | None]]]
    shading: Axis


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    content: Plot | DotChart | ClassTable


def style_of(row: Row) -> Style:
    return Style(row.colour % COLOURS, row.family == "Transformer")


def styles_of(rows: Sequence[Row]) -> dict[Hashable, Style]:
    """For the first setups. Each has its model's colour, unless another in the chart has that: then a spare one."""
    first = [runs[0] for runs in grouped(rows, lambda row: row.setup).values()][:COLOURS]
    by_colour = grouped(sorted(first, key=lambda row: row.label), lambda row: style_of(row).colour)
    spare = (colour for colour in range(COLOURS) if colour not in by_colour)
    return {
        row.setup: style_of(row)._replace(colour=next(spare) if place else colour)
        for colour, alike in by_colour.items()
        for place, row in enumerate(alike)
    }
