"""What a chart shows, as plain data. draw.py turns it into a picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .schema import Span

Point = tuple[float, float]


@dataclass(frozen=True)
class Bar:
    label: str
    kernel: str  # for the colour
    value: float
    text: str
    whisker: tuple[float, float] | None = None


@dataclass(frozen=True)
class Bars:
    title: str
    subtitle: str
    axis: str
    bars: Sequence[Bar | str]  # text heads a group
    mark: float | None = None  # a line to compare with


@dataclass(frozen=True)
class Series:
    label: str
    kernel: str | None  # None if it stands for several
    points: Sequence[Point]  # an infinite y stands for a result with NaN in it


@dataclass(frozen=True)
class Guide:
    """A limit: a labelled line that is not a kernel's."""

    label: str
    start: Point
    end: Point
    below: bool = False  # where the label goes


@dataclass(frozen=True)
class Axis:
    title: str
    scale: Literal["linear", "percent", "log", "bytes", "lengths", "steps"] = "linear"


@dataclass(frozen=True)
class Lines:
    title: str
    subtitle: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    guides: Sequence[Guide] = ()


@dataclass(frozen=True)
class Timeline:
    title: str
    subtitle: str
    kernels: Sequence[tuple[str, Sequence[Span]]]


Chart = Bars | Lines | Timeline


def merged(series: Sequence[Series], tolerance: float) -> list[Series]:
    """Lines that would hide one another become one, which names them all."""

    def close(a: Series, b: Series) -> bool:
        pairs = zip(a.points, b.points, strict=False)
        return len(a.points) == len(b.points) and all(
            p[0] == q[0] and math.isclose(p[1], q[1], rel_tol=tolerance) for p, q in pairs
        )

    groups: list[list[Series]] = []
    for one in series:
        if same := next((group for group in groups if close(group[0], one)), None):
            same.append(one)
        else:
            groups.append([one])
    # Only the largest group loses its colours, so that no two lines look alike.
    largest = max(groups, key=len, default=[])
    if len(largest) < 3:
        return list(series)
    rest = [one for one in series if one not in largest]
    return [*rest, Series(", ".join(one.label for one in largest), None, largest[0].points)]
