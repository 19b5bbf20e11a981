"""The comparison with the peers, as SVG: two panels of bars that start at zero."""

from collections.abc import Iterator, Mapping
from html import escape

from benchmarks.speed.peers import OURS, Figures

WIDTH, TOP, ROW, BAR = 860, 48, 30, 18
NAMES_END, RECALL_START, INGEST_START, LONGEST_BAR = 170, 180, 560, 250
OUR_COLOUR, THEIR_COLOUR = "#0072b2", "#8a8f98"


def chart(figures: Mapping[str, Figures]) -> str:
    height = TOP + ROW * len(figures) + 8
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
            'font-family="sans-serif" font-size="13" fill="#333">',
            f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
            f'<text x="{RECALL_START}" y="28">A recall, in ms: median and p95. Less is better.</text>',
            f'<text x="{INGEST_START}" y="28">Turns stored a second. More is better.</text>',
            *_rows(figures),
            "</svg>\n",
        ]
    )


def _rows(figures: Mapping[str, Figures]) -> Iterator[str]:
    per_ms = LONGEST_BAR / max(each.p95 for each in figures.values())
    per_turn = LONGEST_BAR / max(each.turns_a_second for each in figures.values())
    for place, (name, each) in enumerate(figures.items()):
        y, colour = TOP + ROW * place, OUR_COLOUR if name == OURS else THEIR_COLOUR
        yield f'<text x="{NAMES_END}" y="{y + BAR - 4}" text-anchor="end">{escape(name)}</text>'
        yield _bar(RECALL_START, y, each.p95 * per_ms, f"{colour}55", f"{each.median:.1f} and {each.p95:.1f}")
        yield _bar(RECALL_START, y, each.median * per_ms, colour)
        yield _bar(INGEST_START, y, each.turns_a_second * per_turn, colour, f"{each.turns_a_second:.0f}")


def _bar(x: int, y: int, length: float, colour: str, label: str = "") -> str:
    bar = f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR}" fill="{colour}"/>'
    return f'{bar}<text x="{x + length + 6:.1f}" y="{y + BAR - 4}">{label}</text>' if label else bar
