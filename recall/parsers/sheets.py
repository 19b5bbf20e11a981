"""What the spreadsheet formats share: number formats, and leaving out what a sheet hides."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from xlfmt import format_value

from recall.parsers.document import Block, Omission, Omissions
from recall.parsers.tables import Grid, Merge

# The formats that a file names by number. Dates that follow the reader's settings are written as ISO.
BUILT_IN_FORMATS = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: "yyyy-mm-dd hh:mm",
    32: "h:mm",
    33: "h:mm:ss",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
    **dict.fromkeys((14, *range(27, 32), 34, 35, 36, *range(50, 59)), "yyyy-mm-dd"),
}
_LITERAL = r'"[^"]*"|\\.|\[[^\]]*\]'


def shown(number: float, code: str, *, date1904: bool = False) -> str:
    """Write a number as its format shows it. A number with no format keeps all of Excel's 15 digits."""
    plain = f"{number:.15g}"
    if code.lower() in ("", "general", "@"):
        return plain
    try:
        text = str(format_value(number, _with_literal_dots(code), date1904=date1904))
    except (ValueError, ArithmeticError, LookupError):
        return plain
    return plain if text.startswith("##") and not text.strip("#") else text


@cache
def _with_literal_dots(code: str) -> str:
    """The library drops the dots of a date such as dd.mm.yyyy unless they are escaped."""
    if not re.search("[dy]|h.*m", re.sub(_LITERAL, "", code), re.IGNORECASE):
        return code
    return re.sub(rf"({_LITERAL})|\.(?!0)", lambda found: found[1] or "\\.", code)


@dataclass
class Sheet:
    """A sheet's cells as they are shown. Rows and columns count from 0."""

    name: str
    cells: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    bold: set[tuple[int, int]] = field(default_factory=set)
    merges: list[Merge] = field(default_factory=list)
    hidden_columns: set[int] = field(default_factory=set)
    hidden_rows: set[int] = field(default_factory=set)
    """The rows that somebody hid. Those that a filter hides or a group folds away are not among them."""
    header_rows: set[int] = field(default_factory=set)

    def blocks(self, left_out: Omissions) -> Iterator[Block]:
        used = {column for row in self.cells.values() for column in row}
        left_out[Omission.COLUMN] += len(used & self.hidden_columns)
        left_out[Omission.ROW] += len(self.cells.keys() & self.hidden_rows)
        hidden_rows, hidden_columns = sorted(self.hidden_rows), sorted(self.hidden_columns)

        def place(row: int, column: int) -> tuple[int, int]:
            """What is hidden takes no room, so that it does not look like a gap between two tables."""
            return row - bisect_left(hidden_rows, row), column - bisect_left(hidden_columns, column)

        empty: dict[int, str] = {}
        rows = [empty] * (max(self.cells, default=0) + 1)
        columns = {column: place(0, column)[1] for column in used - self.hidden_columns}
        for number, cells in self.cells.items():
            if number not in self.hidden_rows:
                rows[place(number, 0)[0]] = {columns[c]: text for c, text in cells.items() if c in columns}
        grid = Grid(rows, usually_has_header=True)
        grid.bold = {place(row, c) for row, c in self.bold if c in columns and row not in self.hidden_rows}
        grid.header_rows = {place(row, 0)[0] for row in self.header_rows - self.hidden_rows}
        for merge in self.merges:
            top, left = place(merge.top, merge.left)
            bottom, right = place(merge.top + merge.height, merge.left + merge.width)
            if bottom > top and right > left and (text := self.cells.get(merge.top, empty).get(merge.left)):
                rows[top] = rows[top] | {left: text}  # it shows even if its first column is hidden
                grid.merges.append(Merge(top, left, bottom - top, right - left))
        return grid.sections(self.name)
