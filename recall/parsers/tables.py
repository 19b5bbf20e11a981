"""Finding a table's header, and writing each row so that it can be understood alone."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Self

from recall.parsers.document import HEADING_CHARS, Block, one_line

ROWS_LOOKED_AT = 50


@dataclass(frozen=True)
class Table:
    title: list[str]
    """The lines above the header."""
    header: Sequence[str]
    rows: list[tuple[int, Sequence[str]]]
    """Each with its number in the file, from 1. Empty rows are left out."""

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]]) -> Self:
        filled = [(number, row) for number, row in enumerate(rows, 1) if _filled(row)]
        if not filled:
            return cls([], [], [])
        place = _header_place([_filled(row) for _, row in filled[:ROWS_LOOKED_AT]])
        title = [row_of_values(row) for _, row in filled[:place]]
        return cls(title, [one_line(name) for name in filled[place][1]], filled[place + 1 :])

    def lines(self) -> list[str]:
        """A header with no rows under it is all that the table says."""
        lines = [named_values(zip_longest(self.header, row, fillvalue="")) for _, row in self.rows]
        return lines or [row_of_values(self.header)]

    def blocks(self) -> list[Block]:
        """As part of a longer document."""
        return [Block(line) for line in (*self.title, *self.lines())]

    def section(self, name: str = "") -> Iterator[Block]:
        """As a sheet by itself. A short title labels every chunk of it."""
        heading, lines = " / ".join(filter(None, (name, *self.title))), self.lines()
        if len(heading) > HEADING_CHARS:
            heading, lines = name, [*self.title, *lines]
        first, *rest = map(Block, lines)
        yield replace(first, heading=heading or None)
        yield from rest


def named_values(pairs: Iterable[tuple[str, str]]) -> str:
    cells = ((name, one_line(value)) for name, value in pairs)
    return "; ".join(f"{name}: {value}" if name else value for name, value in cells if value)


def row_of_values(row: Iterable[str]) -> str:
    return named_values(("", value) for value in row)


def _filled(row: Sequence[str]) -> set[int]:
    return {column for column, value in enumerate(row) if value.strip()}


def _header_place(rows: Sequence[set[int]]) -> int:
    """The first row that names the columns in use. The first of those often goes unnamed."""
    wide = [row for row in rows if len(row) > 1]
    if not wide or (len(wide) == 1 and rows[-1] != wide[0]):
        return rows.index(wide[0]) if wide and rows.index(wide[0]) < len(rows) / 2 else 0
    uses = Counter(column for row in wide for column in row)
    in_use = sorted(column for column, count in uses.items() if count >= len(wide) / 2)
    enough = max(2, len(in_use) * 3 / 4)
    headers = (row for row in wide if len(row) >= enough or row == set(in_use[1:]))
    return rows.index(next(headers, wide[0]))
