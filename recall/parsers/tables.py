"""Finding the tables in a grid of cells, and writing each row so that it can be understood alone.

Every format hands its cells to `Grid`, with whatever it knows about merges, bold type and header rows.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import NamedTuple, Self

from recall.parsers.document import HEADING_CHARS, Block, one_line

ROWS_LOOKED_AT = 50
_MAX_HEADER_ROWS = 4
_MAX_PAIRS = 25
_NO_FIGURE = {"n/a", "#n/a", "na", "-", "\u2013", "—", "?", "none", "null", "tbd", "tbc", "free", "unknown"}
_NUMBER = re.compile(
    r"[-+\u2212(<>~']?\s?(?:[$€£¥₹]|[A-Z]{3} )?\s?-?[.,]?\d[\d\s.,:/'-]*"
    r"(?:[eE][-+]?\d+)?[%$€£¥)]?(?: \S{1,5})?"
)
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d{1,4}){0,2}|\d\d?[./-]\d\d?[./-]\d{2,4}")
_UNIT = re.compile(
    r"[(\[].{1,20}[)\]]|(?:in )?(?:units?|[%‰$€£¥°]|°[CF]|EUR|USD|GBP|CHF|JPY|pcs|ppm|rpm|psi|bar"
    r"|mph|dB|lbs?|oz|ft|in|mi|min|sec|hrs?|hours|days|years"
    r"|[kMGmcµμn]?(?:[gmlLsVAWJNBKth]|Wh|Ah|Hz|Pa|Nm|mol|cal))[²³23]?(?:/\S{1,6})?"
)
_COLUMN_NAME = re.compile(
    r"(?:\w+ )?(?:name|value|description|question|answer|type|category|status|price|cost|amount|total"
    r"|date|note|comment|detail|meaning|definition|role|title|quantity|count|code|id|e-?mail|phone|address"
    r"|city|country|owner|contact|text|content|label|item|product|location|department|region"
    r"|result|response|action|fee|rate"
    r"|supplier|vendor|customer|employee|person|town|carrier|task|topic|subject|term|language|deadline)s?",
    re.IGNORECASE,
)


class Merge(NamedTuple):
    """A merged cell. Its value is in its top left corner."""

    top: int
    left: int
    height: int
    width: int


class Cell(NamedTuple):
    text: str
    height: int = 1
    width: int = 1
    bold: bool = False


@dataclass(slots=True)
class _Row:
    number: int
    cells: dict[int, str]
    """The cells that hold something, by column. A merged value is in each of its cells."""
    copies: frozenset[int] = frozenset()
    """The columns whose value comes from a merged cell to their left."""
    continued: bool = False
    """Whether a merged cell reaches down into this row."""
    bold: frozenset[int] = frozenset()
    declared: bool = False

    @property
    def values(self) -> list[str]:
        return [text for column, text in self.cells.items() if column not in self.copies]

    @property
    def is_wide(self) -> bool:
        return len(self.cells) - len(self.copies) > 1

    @property
    def is_marked(self) -> bool:
        return self.declared or self.bold >= self.cells.keys() - self.copies

    @property
    def could_be_names(self) -> bool:
        """Names are words. Years and dates count too, when they are all the figures that a row has."""
        figures = [text for text in self.values if is_number(text)]
        return not figures or (len(figures) > 1 and all(map(_PERIOD.fullmatch, figures)))

    def part(self, columns: range) -> "_Row":
        cells = {column: text for column, text in self.cells.items() if column in columns}
        return replace(self, cells=cells, copies=self.copies.intersection(cells))


@dataclass
class Grid:
    rows: Sequence[Sequence[str] | dict[int, str]]
    merges: list[Merge] = field(default_factory=list)
    bold: set[tuple[int, int]] = field(default_factory=set)
    """The row and column of each cell that is set off as a name."""
    header_rows: set[int] = field(default_factory=set)
    """The rows that the file itself declares to be headers."""
    usually_has_header: bool = False

    @classmethod
    def of_cells(cls, rows: Sequence[Sequence[Cell]], header_rows: Iterable[int] = ()) -> Self:
        """Lay out cells as a browser does: each takes the first place that no cell from above covers."""
        texts: list[dict[int, str]] = [{} for _ in rows]
        grid = cls(texts, header_rows=set(header_rows))
        covered_until: dict[int, int] = {}
        for top, row in enumerate(rows):
            left = 0
            for cell in row:
                while covered_until.get(left, 0) > top:
                    left += 1
                texts[top][left] = cell.text
                if cell.bold:
                    grid.bold.add((top, left))
                if cell.height > 1 or cell.width > 1:
                    grid.merges.append(Merge(top, left, cell.height, cell.width))
                    covered_until |= dict.fromkeys(range(left, left + cell.width), top + cell.height)
                left += cell.width
        return grid

    def blocks(self) -> list[Block]:
        """Return the rows as part of a longer document."""
        return [Block(line) for title, lines in self._tables() for line in (*title, *lines)]

    def sections(self, name: str = "") -> Iterator[Block]:
        """Yield the rows as a sheet by itself. A table's short title labels every chunk of that table."""
        opened = False
        for place, (title, lines) in enumerate(self._tables()):
            heading = " / ".join(filter(None, (name, *title)))
            if len(heading) > HEADING_CHARS or not lines:
                heading, lines = name, [*title, *lines]
            elif name or place:  # a CSV file's opening lines describe the export, and are only its label
                lines = [*title, *lines]
            opened = opened or bool(heading)
            yield Block(lines[0], heading=heading if opened else None)
            yield from map(Block, lines[1:])

    def _tables(self) -> Iterator[tuple[list[str], list[str]]]:
        for stacked in _stacked_tables(self._filled_rows()):
            for rows in _tables_side_by_side(stacked):
                yield _written(rows, usually_has_header=self.usually_has_header)

    def _filled_rows(self) -> list[_Row]:
        rows: dict[int, _Row] = {}
        for number, given in enumerate(self.rows):
            pairs = given.items() if isinstance(given, dict) else enumerate(given)
            if cells := {column: text for column, value in pairs if (text := one_line(value))}:
                row = rows[number] = _Row(number, cells, declared=number in self.header_rows)
                if self.bold and (bold := [column for column in cells if (number, column) in self.bold]):
                    row.bold = frozenset(bold)
        used = sorted({column for row in rows.values() for column in row.cells}) if self.merges else []
        for top, left, height, width in self.merges:
            if top in rows and (text := rows[top].cells.get(left, "")):
                columns = [column for column in used if left <= column < left + width]
                for number in range(top, min(top + height, len(self.rows))):
                    if covered := rows.get(number):
                        covered.cells = dict(sorted((covered.cells | dict.fromkeys(columns, text)).items()))
                        covered.copies |= frozenset(columns[1:])
                        covered.continued |= number > top
                        covered.bold |= rows[top].bold & {left}
        return list(rows.values())


@dataclass(frozen=True)
class Table:
    """A file of records to import. Its header is always one row."""

    header: Sequence[str]
    rows: list[tuple[int, Sequence[str]]]
    """Each with its number in the file, from 1. Empty rows are left out."""

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]]) -> Self:
        filled = [(number, row) for number, row in enumerate(rows, 1) if any(map(str.strip, row))]
        if not filled:
            return cls([], [])
        looked_at = (row for _, row in filled[:ROWS_LOOKED_AT])
        place = _header_place([{n for n, value in enumerate(row) if value.strip()} for row in looked_at])
        return cls([one_line(name) for name in filled[place][1]], filled[place + 1 :])


def named_values(pairs: Iterable[tuple[str, str]]) -> str:
    cells = ((name, one_line(value)) for name, value in pairs)
    return "; ".join(f"{name}: {value}" if name else value for name, value in cells if value)


def is_number(text: str) -> bool:
    """Tell whether a cell holds a figure, such as an amount, a date or a quantity with its unit."""
    return len(text) < 40 and _NUMBER.fullmatch(text) is not None


def _stacked_tables(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Divide rows where another table starts. Empty rows alone do not end a table."""
    start, wide = 0, list[_Row]()
    for place, row in enumerate(rows):
        if not row.is_wide:
            continue
        if len(wide) > 1 and (row.number > wide[-1].number + 1 or (row.is_marked and not wide[-1].is_marked)):
            title = place
            while not rows[title - 1].is_wide and (title == place or _touch(rows[title - 1], rows[title])):
                title -= 1
            if title < place and _touch(rows[title - 1], rows[title]) and not _touch(rows[place - 1], row):
                title = place  # those lines end the table above
            below = rows[place + 1 : place + 6]
            run = [row, *(each for n, each in enumerate(below, 1) if each.number == row.number + n)]
            gap = row.number - wide[-1].number - 1
            if _starts_table(run, wide, gap=gap, titled=title < place and gap > place - title):
                yield rows[start:title]
                start, wide = title, []
        wide.append(row)
    if rows:
        yield rows[start:]


def _touch(above: _Row, below: _Row) -> bool:
    return below.number == above.number + 1


def _starts_table(run: list[_Row], above: list[_Row], *, gap: int, titled: bool) -> bool:
    row, body = run[0], above[1:ROWS_LOOKED_AT][-10:]
    if len(run) < 2:
        return False
    columns = {column for each in (above[0], *body) for column in each.cells}
    own_columns = {column for each in run for column in each.cells}
    other_shape = own_columns != columns and all(each.cells.keys() == columns for each in body)
    if not row.could_be_names:
        other_kinds = any(is_number(row.cells.get(c, "")) != _holds_numbers(body, c) for c in row.cells)
        return gap > 0 and (
            not own_columns <= columns or ((other_shape or other_kinds) and (titled or gap > 1))
        )
    # "None" or "n/a" in a column of figures is a value, and no name.
    words_for_figures = [
        column
        for column, text in row.cells.items()
        if (_holds_numbers(body, column) or _holds_numbers(run[1:], column))
        and (
            _PERIOD.fullmatch(text) is None
            or not any(_PERIOD.fullmatch(r.cells.get(column, "")) for r in body)
        )
        and text.lower() not in _NO_FIGURE
    ]
    if row.is_marked and not run[1].is_marked:
        return bool(gap or words_for_figures or row.declared)
    if not gap or any(text == each.cells.get(c) for each in body for c, text in row.cells.items()):
        return False
    familiar = sum(bool(_COLUMN_NAME.fullmatch(text)) for text in row.values) * 2 >= len(row.values)
    shares_a_name = not set(row.values).isdisjoint(above[0].values)
    capitals = [all(map(str.isupper, each.values)) for each in (above[0], row, run[1], body[-1])]
    if shares_a_name or capitals == [True, True, False, False]:
        return True
    return bool(
        words_for_figures or familiar or other_shape or titled or (gap > 1 and not above[0].is_marked)
    )


def _holds_numbers(rows: Sequence[_Row], column: int) -> bool:
    texts = [text for row in rows if (text := row.cells.get(column, "-")).lower() not in _NO_FIGURE]
    return bool(texts) and sum(map(is_number, texts)) >= len(texts) * 0.8


def _tables_side_by_side(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Divide at an empty column, unless it only spaces out one table."""
    used = sorted({column for row in rows for column in row.cells})
    start = 0
    for place, (before, after) in enumerate(pairwise(used), 1):
        if after > before + 1 and place - start > 1 and len(used) - place > 1:
            spans = range(used[start], after), range(after, used[-1] + 1)
            left, right = ([part for row in rows if (part := row.part(span)).cells] for span in spans)
            labelled = not _holds_numbers(right[1:], after)
            whole = _holds_numbers(left[1:], before) and _holds_numbers(right[1:], used[place + 1])
            if len(right) > 1 and labelled and (whole or left[-1].number != right[-1].number):
                yield from _stacked_tables(left)
                rows, start = right, place
    yield from _stacked_tables(rows) if start else [rows]


def _written(rows: list[_Row], *, usually_has_header: bool) -> tuple[list[str], list[str]]:
    """Return one table's title lines, and a line for each of its rows."""
    if not usually_has_header and not any(row.is_wide or row.is_marked for row in rows):
        return [], [_line(row, {}) for row in rows]
    if columns := _form_columns(rows):
        first = next(place for place, row in enumerate(rows) if row.is_wide)
        return [_line(row, {}) for row in rows[:first]], [_form_line(row, columns) for row in rows[first:]]
    first = last = _header_row(rows[:ROWS_LOOKED_AT])
    if _names_are_beside_values(rows[first:], usually_has_header=usually_has_header):
        first = next(place for place, row in enumerate(rows) if row.is_wide)
        return [_line(row, {}) for row in rows[:first]], [_pairs(row) for row in rows[first:]]
    while first and last - first < _MAX_HEADER_ROWS - 1 and _groups_columns(rows[first - 1], rows[first]):
        first -= 1
    while last - first < _MAX_HEADER_ROWS - 1 and _continues_header(rows[last], rows[last + 1 : last + 11]):
        last += 1
    title, header, body = [_line(row, {}) for row in rows[:first]], rows[first : last + 1], rows[last + 1 :]
    if not body or (first == last and _is_data(rows[first], body[:ROWS_LOOKED_AT])):
        return title, [_line(row, {}) for row in rows[first:]]
    names = _names(header)
    lines = []
    for above, row in pairwise(rows[last:]):
        is_note = len(names) > 1 and not row.is_wide and (bool(row.copies) or not _touch(above, row))
        if row.cells != header[0].cells or len(body) == 1 or not row.is_wide:  # a header may be repeated
            lines.append(_line(row, {} if is_note else names))
    # A form that is yet to be filled in has columns with a name and no value.
    if unused := sorted(names.keys() - {column for row in body for column in row.cells}):
        lines.append(f"Empty columns: {'; '.join(dict.fromkeys(names[column] for column in unused))}")
    return title, lines or [_line(header[0], {})]


def _header_row(rows: list[_Row]) -> int:
    place = _header_place([set(row.cells) if row.is_wide else {min(row.cells)} for row in rows])
    marked = (
        n
        for n, row in enumerate(rows)
        if row.is_wide
        and (
            row.declared
            or (
                n < place
                and row.is_marked
                and row.could_be_names
                and _touch(row, rows[n + 1])
                and not rows[place].could_be_names
            )
        )
    )
    return min(next(marked, place), place)


def _header_place(rows: Sequence[set[int]]) -> int:
    """Find the first row that names the columns in use. The first of those often goes unnamed."""
    wide = [row for row in rows if len(row) > 1]
    if not wide or (len(wide) == 1 and rows[-1] != wide[0]):
        return rows.index(wide[0]) if wide and rows.index(wide[0]) < len(rows) / 2 else 0
    uses = Counter(column for row in wide for column in row)
    in_use = sorted(column for column, count in uses.items() if count >= len(wide) / 2)
    enough = max(2, len(in_use) * 3 / 4)
    headers = (row for row in wide if len(row) >= enough or row == set(in_use[1:]))
    return rows.index(next(headers, wide[0]))


def _names_are_beside_values(rows: list[_Row], *, usually_has_header: bool) -> bool:
    """When in doubt, two columns are names and values: a header that is read so still mislabels nothing."""
    wide = [row for row in rows if row.is_wide]
    if not wide or wide[0] is not rows[0] or rows[0].declared:
        return False
    if all(_alternates(row) for row in wide):
        return True
    columns = sorted({column for row in wide for column in row.cells.keys() - row.copies})
    if len(columns) == 4 and not wide[0].is_marked and all(len(row.values) == 4 for row in wide):
        # Two pairs to a line, as at the top of a form.
        has_figure = any(is_number(text) and not _PERIOD.fullmatch(text) for text in wide[0].values[1::2])
        are_mixed = not any(_holds_numbers(wide, column) for column in columns[1::2])
        return (
            has_figure and are_mixed and not any(re.search(r"\d", t) for row in wide for t in row.values[::2])
        )
    if len(columns) != 2 or len(wide) < 2:
        return len(columns) == 2 and not usually_has_header and not rows[0].is_marked
    (name, value), rest = wide[0].values, wide[1:]
    if len(wide) > _MAX_PAIRS and not is_number(value):
        return False
    if wide[0].is_marked and not rest[0].is_marked:
        return is_number(value) and not _PERIOD.fullmatch(value)
    if _COLUMN_NAME.fullmatch(value):
        return False
    figures = _holds_numbers(rest, columns[1])
    if re.search(r"\d|@", value) and not (
        figures and re.search(r"(?i)\b(?:(?:19|20)\d\d|[QH][1-4])\b", value)
    ):
        return not _holds_numbers(rest, columns[0]) or is_number(name)
    if figures:
        units = {re.sub(r"[\d\s.,-]", "", row.values[1]) for row in rest if is_number(row.values[1])}
        is_proper_name = " " in value and value.istitle() and len(rest) < 8
        has_own_units = not usually_has_header and any(unit.isalpha() for unit in units)
        return is_proper_name or has_own_units or len(units) > max(1, len(rest) // 2)
    if len({row.values[0] for row in rest}) < len(rest) or _holds_numbers(rest, columns[0]):
        return False
    mixed = len({is_number(row.values[1]) for row in rest}) > 1
    return mixed or not usually_has_header


def _form_columns(rows: list[_Row]) -> list[int]:
    """Return the four columns of a form that has two names and values to a line, some perhaps left blank."""
    wide = [row for row in rows if row.is_wide]
    columns = sorted({column for row in wide for column in row.cells.keys() - row.copies})
    if len(columns) != 4 or not 1 < len(wide) <= _MAX_PAIRS or wide[0].is_marked:
        return []
    if any(row.declared or row.copies.intersection(columns[:2]) or row.continued for row in wide):
        return []
    names: list[tuple[str, bool]] = []
    values: list[tuple[str, bool]] = []
    for row in wide:
        own = {c: (t, c in row.bold or t.endswith(":")) for c, t in row.cells.items() if c not in row.copies}
        if columns[0] not in own or (columns[3] in own and columns[2] not in own):
            return []
        names += (own[column] for column in columns[::2] if column in own)
        values += (own[column] for column in columns[1::2] if column in own)
    if all(marked for _, marked in names) and not any(marked for _, marked in values):
        return columns
    texts = [text for text, _ in names]
    familiar = sum(bool(_COLUMN_NAME.fullmatch(text)) for text in texts) > max(2, len(texts) / 2)
    are_names = familiar and len(set(texts)) == len(texts) and not any(map(is_number, texts))
    top = [wide[0].cells.get(column, "") for column in columns[1::2]]
    return columns if are_names and not any(map(_COLUMN_NAME.fullmatch, top)) else []


def _form_line(row: _Row, columns: list[int]) -> str:
    """A name whose value is blank stands alone, so that it does not take the next name for its value."""
    if not row.is_wide:
        return _line(row, {})
    texts = ["" if column in row.copies else row.cells.get(column, "") for column in columns]
    pairs = zip(texts[::2], texts[1::2], strict=True)
    return named_values((name.removesuffix(":"), value) if value else ("", name) for name, value in pairs)


def _alternates(row: _Row) -> bool:
    """Tell whether every other cell is set off as a name, by bold type or a colon."""
    named = [c in row.bold or text.endswith(":") for c, text in row.cells.items() if c not in row.copies]
    return all(named[::2]) and not any(named[1::2])


def _groups_columns(above: _Row, header: _Row) -> bool:
    """Tell whether a row above the header names groups of its columns, and so is no title."""
    if not _touch(above, header) or max(above.cells.keys() - above.copies) <= min(header.cells) - (
        min(above.cells) < min(header.cells)
    ):
        return False
    repeats = len(set(header.values)) < len(header.values)
    fills_corner = min(above.cells) < min(header.cells) and above.is_wide and above.could_be_names
    return bool(above.copies) or repeats or fills_corner or header.continued


def _continues_header(header: _Row, below: list[_Row]) -> bool:
    if len(below) < 2 or not _touch(header, below[0]):
        return False
    row, body = below[0], below[1:]
    if row.declared:
        return not body[-1].declared
    if not row.could_be_names or (row.copies and not row.is_wide):
        return False
    if (row.continued and header.copies) or header.copies & (row.cells.keys() - row.copies):
        return True
    over_figures = [text for column, text in row.cells.items() if _holds_numbers(body, column)]
    if not over_figures:
        return False
    has_no_label = min(row.cells) > min(body[0].cells) and len(over_figures) == len(row.cells)
    all_marked = header.is_marked and row.is_marked and row.is_wide and not body[0].is_marked
    is_words = any(len(text) > 1 and text.lower() not in _NO_FIGURE for text in over_figures)
    return all(map(_UNIT.fullmatch, over_figures)) or (is_words and (has_no_label or all_marked))


def _is_data(row: _Row, body: list[_Row]) -> bool:
    """Tell whether a first row is like the others, so that the table has no header."""
    if row.is_marked or row.could_be_names or min(row.cells) > min(body[0].cells):
        return False
    if sum(bool(_COLUMN_NAME.fullmatch(text)) for text in row.values) * 3 >= len(row.values):
        return False
    counts = [int(text) for text in row.values if text.isdecimal() and len(text) < 6]
    if len(counts) > 2 and len({after - before for before, after in pairwise(counts)}) == 1:
        return False  # sizes or weeks: 1, 2, 3
    return all(is_number(text) == _holds_numbers(body, column) for column, text in row.cells.items())


def _names(header: list[_Row]) -> dict[int, str]:
    """Join the header's rows into one name for each column, such as "Adult / Single" or "Mass (kg)"."""
    columns = sorted({column for row in header for column in row.cells})
    names: dict[int, str] = {}
    for place, row in enumerate(header):
        cells = dict(row.cells)
        below = header[place + 1].cells if place + 1 < len(header) else {}
        are_units = place > 0 and sum(bool(_UNIT.fullmatch(t)) for t in row.values) * 2 > len(row.values)
        if not row.copies:  # with no merges, a group's name stands above its first column only
            for left, column in pairwise(columns):
                if column not in cells and left in cells and left in below and column in below:
                    cells[column] = cells[left]
        for column, text in cells.items():
            if column not in names:
                names[column] = text
            elif text != header[place - 1].cells.get(column):
                names[column] += f" ({text.strip('()[]')})" if are_units else f" / {text}"
    return {column: name.removesuffix(":") for column, name in names.items()}


def _line(row: _Row, names: dict[int, str]) -> str:
    """A value that is merged across columns is given once, under the names of them all."""
    if not row.copies:
        return named_values((names.get(column, ""), text) for column, text in row.cells.items())
    pairs: list[tuple[list[str], str]] = []
    for column, text in row.cells.items():
        if column not in row.copies or not pairs:
            pairs.append(([], text))
        pairs[-1][0].append(names.get(column, ""))
    return named_values((", ".join(name for name, _ in groupby(each) if name), text) for each, text in pairs)


def _pairs(row: _Row) -> str:
    values = row.values
    pairs = [(name.removesuffix(":"), value) for name, value in zip(values[::2], values[1::2], strict=False)]
    return named_values([*pairs, ("", values[-1] if len(values) % 2 else "")])
