"""Values separated by commas, semicolons, tabs or bars."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from recall.parsers.document import Document, UnreadableFile
from recall.parsers.tables import ROWS_LOOKED_AT, Grid, Table
from recall.parsers.text import decode, read_text

DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')
_CODE_FENCE = re.compile(r"```\w*(\n.*)\n```\s*", re.DOTALL)
# A spreadsheet wraps a whole cell in quotes and doubles those inside. Any other quote is a character.
_TAB_CELL = re.compile(r'(?:"((?:[^"]++|"")*+)"|([^\t\n]*))([\t\n])')

csv.field_size_limit(sys.maxsize)  # the file's size is the limit


def parse(content: bytes, encoding: str | None = None) -> Document:
    decoded = decode(content, encoding)
    grid = Grid(_all_rows(decoded.text), usually_has_header=True)
    return Document.of_blocks(grid.sections(), warnings=decoded.warnings)


def read_table(content: bytes, encoding: str | None = None) -> Table:
    """Read a file of records, which has one header row."""
    return Table.of(_all_rows(read_text(content, encoding)))


def _all_rows(text: str) -> list[list[str]]:
    text = text.rstrip("\x1a")  # the end-of-file mark of old Windows programs
    if fenced := _CODE_FENCE.fullmatch(text):
        text = fenced[1]
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() - 1 :], hint[1]
    else:
        delimiter = max(DELIMITERS, key=lambda each: _evenness(text, each))
        widths = [len(row) for row in islice(filter(any, _rows(text, delimiter)), ROWS_LOOKED_AT)]
        if len(widths) > 2 and widths[0] == widths[-1] == 1 and widths.count(1) == len(widths) - 1:
            delimiter = "\x1f"  # one column, with a comma in one of its values
    # A quote that is never closed takes the rest of the file into one value, and this last row with it.
    *rows, last = _rows(f"{text}\n.", delimiter)
    if last != ["."]:
        raise UnreadableFile(f"A quote in row {len(rows) + 1} is never closed. The file may be cut short.")
    return rows


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    if delimiter == "\t" and "\t" in text:
        return _tab_rows(f"{text}\n")
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _tab_rows(text: str) -> Iterator[list[str]]:
    row: list[str] = []
    position = 0
    while cell := _TAB_CELL.match(text, position):
        quoted, plain, ending = cell.groups()
        position = cell.end()
        if quoted and "\t" in quoted and "\n" in quoted:  # two stray quotes, with other rows between them
            plain = re.split("[\t\n]", cell[0], maxsplit=1)[0]
            quoted, ending, position = None, cell[0][len(plain)], cell.start() + len(plain) + 1
        row.append(plain if quoted is None else quoted.replace('""', '"'))
        if ending == "\n":
            yield row
            row = []


def _evenness(text: str, delimiter: str) -> tuple[int, int]:
    """How many rows it splits alike, and into how many values. `csv.Sniffer` is misled by a title."""
    rows = islice(filter(any, _rows(text, delimiter)), ROWS_LOOKED_AT)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = next(iter(widths.most_common(1)), (0, 0))
    return count, width
