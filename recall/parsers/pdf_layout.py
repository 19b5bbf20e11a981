"""Putting a PDF page's words in reading order: lines, columns and tables. Heights grow up the page."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from recall.parsers.tables import Grid, Merge
from recall.parsers.typography import Run, Shift, joined

_NEAR = 2.5
SPLIT = "\ufffe"
"""PDFium puts this in place of a hyphen that ends a line."""


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


@dataclass(slots=True)
class Word:
    text: str
    left: float
    bottom: float
    right: float
    top: float
    is_table: bool = False

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def baseline(self) -> float:
        return self.bottom + 0.23 * self.height

    def is_level_with(self, other: "Word") -> bool:
        shared = min(self.top, other.top) - max(self.bottom, other.bottom)
        return shared > 0.4 * min(self.height, other.height) and not (self.is_table or other.is_table)


def lines_of(words: list[Word], rules: list[Box]) -> list[Word]:
    """Keep the order in which the file draws its text, except in tables and in columns drawn row by row."""
    for across, down in _lattices(rules):
        if len(across) < 3 and not down:
            for bar in across:
                words = _with_fraction(words, bar)
        words = _with_table(words, across, down)
    lines: list[list[Word]] = []
    for phrase in _by_column(_phrases(words)):
        if lines and lines[-1][-1].is_level_with(phrase):
            lines[-1].append(phrase)
        else:
            lines.append([phrase])
    return list(_with_aligned_tables(lines))


def _with_fraction(words: list[Word], bar: Box) -> list[Word]:
    """Join the words above and below a rule as a fraction, if the rule is in the middle of a line of text."""
    near = [word for word in words if abs(word.middle - bar.top) < word.height]
    within = [word for word in near if bar.left - _NEAR < word.left and word.right < bar.right + _NEAR]
    above, below = [w for w in within if w.middle > bar.top], [w for w in within if w.middle <= bar.top]
    beside = [
        word
        for word in near
        if abs(word.middle - bar.top) < 0.25 * word.height
        and 0 < max(bar.left - word.right, word.left - bar.right) < 1.5 * word.height
    ]
    if not (above and below and beside) or any(abs(w.middle - bar.top) < 0.25 * w.height for w in within):
        return words
    halves = (joined(_runs(half)).strip() for half in (above, below))
    text = "/".join(half if half.replace(".", "").isalnum() else f"({half})" for half in halves)
    fraction = Word(f" ({text})", bar.left, beside[0].bottom, bar.right, beside[0].top)
    return [
        fraction if word is within[0] else word for word in words if word is within[0] or word not in within
    ]


def _merged(words: list[Word], text: str, *, is_table: bool = False) -> Word:
    left, bottom = min(word.left for word in words), min(word.bottom for word in words)
    return Word(
        text, left, bottom, max(word.right for word in words), max(word.top for word in words), is_table
    )


def _phrases(words: list[Word]) -> list[Word]:
    """Join words until a line ends or has a wide gap. A word's text begins with the space before it."""
    groups: list[list[Word]] = []
    for word in words:
        if (
            groups
            and (last := groups[-1][-1]).is_level_with(word)
            and word.left - last.right < 0.8 * max(last.height, word.height)
        ):
            groups[-1].append(word)
        else:
            groups.append([word])
    return [_merged(group, joined(_runs(group)).strip(), is_table=group[0].is_table) for group in groups]


def _runs(words: list[Word]) -> Iterator[Run]:
    """A smaller word is raised or lowered if it is off the line of the word that it follows."""
    base = words[0]
    for last, word in pairwise([base, *words]):
        rise = (word.baseline - base.baseline) / (base.height or 1)
        if word.height < 0.92 * base.height and (rise > 0.12 or rise < -0.05):
            text = word.text.lstrip() if word.left - last.right < 0.12 * base.height else word.text
            yield Run(text, Shift.RAISED if rise > 0 else Shift.LOWERED)
        else:
            touches = last is not base and 0 <= word.left - last.right + 1 < 0.1 * base.height + 1
            yield Run(word.text.lstrip() if touches else word.text)
            base = word


def _by_column(phrases: list[Word]) -> list[Word]:
    starts = Counter(
        round(b.left / 3) * 3 - 4
        for a, b in pairwise(phrases)
        if b.left > a.right and abs(a.top - b.top) < 2 * a.height
    )
    for gutter in sorted(x for x, count in starts.most_common(6) if count > 1):
        ordered: list[Word] = []
        for crosses, group in groupby(phrases, key=lambda each: each.left < gutter < each.right):
            run = list(group)
            left, right = [p for p in run if p.left < gutter], [p for p in run if p.left >= gutter]
            turns = sum(a.left < gutter <= b.left for a, b in pairwise(run))
            interleaved = not crosses and turns > 1 and turns * 2 >= min(len(left), len(right))
            ordered += left + right if interleaved and _is_prose(left) and _is_prose(right) else run
        phrases = ordered
    return phrases


def _is_prose(lines: list[Word]) -> bool:
    """Sentences run on from line to line. A table's cells are short, or start with a capital or a figure."""
    run_on = sum(line.text[:1].isalpha() and not line.text[0].isupper() for line in lines[1:])
    return run_on * 4 >= len(lines) - 1 and sum(len(line.text) for line in lines) >= 18 * len(lines)


def _lattices(rules: list[Box]) -> Iterator[tuple[list[Box], list[Box]]]:
    """Yield the level and the upright rules of each group of rules that reach each other's height."""
    groups: list[list[Box]] = []
    top = float("-inf")
    for rule in sorted(rules, key=lambda rule: rule.bottom):
        if rule.bottom > top + _NEAR:
            groups.append([])
        groups[-1].append(rule)
        top = max(top, rule.top)
    for group in groups:
        yield [r for r in group if r.top - r.bottom < _NEAR], [r for r in group if r.right - r.left < _NEAR]


def _distinct(places: list[float]) -> list[float]:
    return [b for a, b in pairwise([float("-inf"), *sorted(places)]) if b - a > _NEAR]


def _with_table(words: list[Word], across: list[Box], down: list[Box]) -> list[Word]:
    """Replace the words inside these rules with one that holds the table's rows."""
    if len(across) < 3 or not down:
        return words
    xs = _distinct([*(r.left for r in down), min(r.left for r in across), max(r.right for r in across)])
    ys = _distinct([-r.top for r in across])
    if len(xs) < 3 or len(ys) < 3 or len(xs) * len(ys) > 10_000:
        return words
    walls = {
        (bisect(xs, r.left + 0.1) - 1, n)
        for r in down
        for n in range(bisect(ys, -r.top + _NEAR) - 1, bisect(ys, -r.bottom + _NEAR) - 1)
    }
    floors = {
        (n, bisect(ys, -r.top + 0.1) - 1)
        for r in across
        for n in range(bisect(xs, r.left + _NEAR) - 1, bisect(xs, r.right + _NEAR) - 1)
    }
    corners: dict[tuple[int, int], tuple[int, int]] = {}
    merges: dict[tuple[int, int], Merge] = {}
    for y in range(len(ys) - 1):
        for x in range(len(xs) - 1):
            top, left = corners[y, x] = (
                corners[y, x - 1]
                if x and (x, y) not in walls
                else corners[y - 1, x]
                if y and (x, y) not in floors
                else (y, x)
            )
            merges[top, left] = Merge(top, left, y - top + 1, max(x - left + 1, 1))
    if any(merges[c].height * merges[c].width != size for c, size in Counter(corners.values()).items()):
        return words  # cells are rectangles, so these rules frame something else
    places = [corners.get((bisect(ys, -w.middle) - 1, bisect(xs, (w.left + w.right) / 2) - 1)) for w in words]
    cells: defaultdict[tuple[int, int], list[Word]] = defaultdict(list)
    for word, place in zip(words, places, strict=True):
        if place:
            cells[place].append(word)
    if len({y for y, _ in cells}) < 2 or len({x for _, x in cells}) < 2 or len(cells) * 5 < len(merges):
        return words
    rows: list[dict[int, str]] = [{} for _ in ys]
    for (y, x), inside in sorted(cells.items()):
        rows[y][x] = " ".join(phrase.text for phrase in _phrases(inside)).replace(f"{SPLIT} ", SPLIT)
    grid = Grid(rows, [merge for merge in merges.values() if merge.height > 1 or merge.width > 1])
    table = Word(_written(grid), xs[0], -ys[-1], xs[-1], -ys[0], is_table=True)
    first = next(n for n, place in enumerate(places) if place)
    outside = [word for word, place in zip(words, places, strict=True) if not place]
    return [*outside[:first], table, *outside[first:]]


def _written(grid: Grid) -> str:
    return "\n\n".join(block.text for block in grid.blocks())


def _with_aligned_tables(lines: list[list[Word]]) -> Iterator[Word]:
    """With no rules, a table is a line of three names or more, with each cell below just one of them."""
    place = 0
    while place < len(lines):
        header, end = lines[place], place + 1
        rows = [dict(enumerate(phrase.text for phrase in header))]
        while len(header) > 2 and end < len(lines) and len(lines[end]) > 1:
            under = [
                [n for n, name in enumerate(header) if name.left < p.right and p.left < name.right]
                for p in lines[end]
            ]
            if any(len(names) != 1 for names in under) or len({names[0] for names in under}) < len(under):
                break
            rows.append({names[0]: phrase.text for names, phrase in zip(under, lines[end], strict=True)})
            end += 1
        # A line of figures is no header, and neither is a line that continues a table from further up.
        if len(rows) > 2 and not any(c.isdigit() for name in header for c in name.text):
            yield _merged([*header, *lines[end - 1]], _written(Grid(rows)), is_table=True)
            place = end
        else:
            for line in lines[place:end]:
                yield _merged(line, " ".join(phrase.text for phrase in line), is_table=line[0].is_table)
            place = end
