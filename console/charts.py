"""Lay out charts in percent of their box, so that the SVG fits any width."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

Series = Mapping[str, Sequence[float | None]]

BAR_SHARE = 0.72


@dataclass(frozen=True, kw_only=True)
class Bar:
    series: int
    x: float
    y: float
    width: float
    height: float
    title: str


@dataclass(frozen=True, kw_only=True)
class Segment:
    series: int
    start: tuple[float, float]
    end: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    headline: str
    names: Sequence[str]
    labels: Sequence[str]
    scale: Sequence[str]
    """These are the labels of the vertical axis, from the top down."""
    bars: Sequence[Bar] = ()
    points: Sequence[Bar] = ()
    segments: Sequence[Segment] = ()


def bars(
    title: str, headline: str, labels: Sequence[str], series: Series, *, show: Callable[[float], str]
) -> Chart:
    """Lay out a bar chart whose series are stacked."""
    columns = [[value or 0 for value in column] for column in zip(*series.values(), strict=True)]
    top, slot = _round_up(max(map(sum, columns), default=0)), 100 / max(1, len(labels))
    drawn = [
        Bar(
            series=index,
            x=slot * (place + (1 - BAR_SHARE) / 2),
            y=100 - 100 * sum(column[: index + 1]) / top,
            width=slot * BAR_SHARE,
            height=100 * column[index] / top,
            title=f"{labels[place]}: {show(column[index])} {name}",
        )
        for place, column in enumerate(columns)
        for index, name in enumerate(series)
        if column[index]
    ]
    return Chart(
        title=title, headline=headline, names=list(series), labels=labels, scale=_scale(top, show), bars=drawn
    )


def lines(
    title: str, headline: str, labels: Sequence[str], series: Series, *, show: Callable[[float], str]
) -> Chart:
    top = _round_up(max((value or 0 for values in series.values() for value in values), default=0))
    slot = 100 / max(1, len(labels))
    points = [
        Bar(
            series=index,
            x=slot * (place + 0.5),
            y=100 - 100 * value / top,
            width=0,
            height=0,
            title=f"{labels[place]}: {show(value)} {name}",
        )
        for index, (name, values) in enumerate(series.items())
        for place, value in enumerate(values)
        if value is not None
    ]
    segments = [
        Segment(series=start.series, start=(start.x, start.y), end=(end.x, end.y))
        for start, end in pairwise(points)
        if start.series == end.series
    ]
    return Chart(
        title=title,
        headline=headline,
        names=list(series),
        labels=labels,
        scale=_scale(top, show),
        points=points,
        segments=segments,
    )


def _round_up(highest: float) -> float:
    """Return a top for the scale that is a round number, and whose half is round too."""
    if highest <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(highest))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= highest)


def _scale(top: float, show: Callable[[float], str]) -> list[str]:
    half = show(top / 2)
    return [show(top), "" if half in (show(top), show(0)) else half, show(0)]
