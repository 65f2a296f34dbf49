"""The geometry of a chart, in percent, so that it fits any width without a script or a style attribute."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

_MOST_LABELS = 8
_MOST_COLUMNS = 100
_COLOURS = 8


class Column(NamedTuple):
    """One place on a chart's axis: its values, and the page behind them."""

    label: str
    link: str
    values: Mapping[str, float]  # by series; what is unknown is left out
    note: str = ""
    marked: bool = False  # a line before it shows that something happened there


class Mark(NamedTuple):
    """A bar, or a piece of a line."""

    colour: str
    x: float
    y: float
    width: float  # of a line: how far its other end is to the right
    height: float  # and below


@dataclass(frozen=True)
class Chart:
    """Stacked bars, or lines."""

    columns: Sequence[Column]
    series: Mapping[str, str]  # the CSS class of each
    unit: Callable[[float], str]
    stacked: bool = True
    steps: Sequence[float] = ()  # round heights for its top, where powers of ten are not

    @property
    def step(self) -> float:
        return 100 / max(1, len(self.columns))

    def top(self) -> float:
        combine = sum if self.stacked else max
        most = max((combine([0.0, *column.values.values()]) for column in self.columns), default=0) or 1
        power = 10 ** math.floor(math.log10(most))
        return float(next(top for top in (*self.steps, *(n * power for n in (1, 2, 3, 4, 6, 8, 10))) if top >= most))

    def bars(self) -> Iterator[Mark]:
        top, width = self.top(), min(self.step * 0.72, 9)
        for index, column in enumerate(self.columns):
            y = 100.0
            for name, colour in self.series.items():
                if height := 100 * column.values.get(name, 0) / top:
                    y -= height
                    yield Mark(colour, (index + 0.5) * self.step - width / 2, y, width, height)

    def lines(self) -> Iterator[Mark]:
        """From each known value to the next column's, or to itself where that is unknown."""
        top = self.top()
        for name, colour in self.series.items():
            values = [column.values.get(name) for column in self.columns]
            for index, (value, following) in enumerate(pairwise([*values, None])):
                if value is not None:
                    reach = (0.0, 0.0) if following is None else (self.step, 100 * (value - following) / top)
                    yield Mark(colour, (index + 0.5) * self.step, 100 - 100 * value / top, *reach)

    def labels(self) -> dict[str, float]:
        """Some columns' labels, evenly spaced from the last one back, and where their middles are."""
        indexes = range(len(self.columns) - 1, -1, -max(1, math.ceil(len(self.columns) / _MOST_LABELS)))
        return {self.columns[index].label: (index + 0.5) * self.step for index in indexes}

    def says(self, column: Column) -> str:
        parts = [
            f"{name or 'unnamed'}: {self.unit(column.values[name])}" for name in self.series if name in column.values
        ]
        return "\n".join([", ".join(filter(None, [column.label, column.note])), *parts])


def groups(count: int) -> list[range]:
    """The indexes that each column stands for. Neighbours share one where there are too many to draw."""
    stride = math.ceil(count / _MOST_COLUMNS) or 1
    return [range(count)[at : at + stride] for at in range(0, count, stride)]


def colours(names: Iterable[str]) -> dict[str, str]:
    """A CSS class for each series. Those past the palette are grey."""
    return {name: f"c{index}" if index < _COLOURS else "other" for index, name in enumerate(names)}


def dollars(usd: float) -> str:
    return f"${usd:,.0f}" if usd >= 100 else f"${usd:.5f}".rstrip("0").ljust(5, "0") if usd < 0.1 else f"${usd:.2f}"
