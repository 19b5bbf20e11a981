"""Values separated by commas, semicolons, tabs or bars."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from recall.parsers.document import Document, UnreadableFile
from recall.parsers.tables import ROWS_LOOKED_AT, Table
from recall.parsers.text import read_text

DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')
_CODE_FENCE = re.compile(r"```\w*(\n.*)\n```\s*", re.DOTALL)

csv.field_size_limit(sys.maxsize)  # the file's size is the limit


def parse(content: bytes) -> Document:
    return Document.of_blocks(read_table(content).section())


def read_table(content: bytes) -> Table:
    text = read_text(content)
    if fenced := _CODE_FENCE.fullmatch(text):
        text = fenced[1]
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() - 1 :], hint[1]
    else:
        delimiter = max(DELIMITERS, key=lambda each: _evenness(text, each))
    # A quote that is never closed takes the rest of the file into one value, and this last row with it.
    *rows, last = _rows(f"{text}\n.", delimiter)
    if last != ["."]:
        raise UnreadableFile(f"A quote in row {len(rows) + 1} is never closed. The file may be cut short.")
    return Table.of(rows)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _evenness(text: str, delimiter: str) -> tuple[int, int]:
    """How many rows it splits alike, and into how many values. `csv.Sniffer` is misled by a title."""
    rows = islice(filter(None, _rows(text, delimiter)), ROWS_LOOKED_AT)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = next(iter(widths.most_common(1)), (0, 0))
    return count, width
