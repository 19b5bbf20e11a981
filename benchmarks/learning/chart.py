"""The learning curves, as SVG."""

from collections.abc import Mapping
from html import escape

from benchmarks.learning.simulation import WEEKS

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 340, 50, 480, 44, 296
LOWEST, HIGHEST, LINE = 65, 90, 16
COLOURS = ("#0072b2", "#d55e00", "#009e73")


def chart(curves: Mapping[str, Mapping[int, float]], *, title: str) -> str:
    """Each curve gives a percentage by week."""
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>', _text(LEFT, 24, title)]
    for percent in range(LOWEST, HIGHEST + 1, 5):
        parts.append(f'<path d="M{LEFT} {_y(percent)}H{RIGHT}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 8, _y(percent) + 4, f"{percent}%", anchor="end"))
    parts += [_text(_x(week), BOTTOM + 18, str(week), anchor="middle") for week in range(WEEKS + 1)]
    parts.append(_text(_x(WEEKS / 2), BOTTOM + 36, "Weeks of feedback", anchor="middle"))
    label_at = 0.0
    coloured = zip(curves.items(), COLOURS, strict=False)
    for (name, curve), colour in sorted(coloured, key=lambda each: -each[0][1][WEEKS]):
        points = [(_x(week), _y(percent)) for week, percent in curve.items()]
        line = " ".join(f"{x},{y}" for x, y in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in points]
        label_at = round(max(points[-1][1] + 4, label_at + LINE), 1)
        parts.append(_text(RIGHT + 10, label_at, name, colour=colour))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _x(week: float) -> float:
    return round(LEFT + (RIGHT - LEFT) * week / WEEKS, 1)


def _y(percent: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * (percent - LOWEST) / (HIGHEST - LOWEST), 1)


def _text(x: float, y: float, words: str, *, anchor: str = "start", colour: str = "#333") -> str:
    return (
        f'<text x="{x}" y="{y}" font-size="13" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
    )
