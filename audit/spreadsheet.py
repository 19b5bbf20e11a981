"""A listing as CSV."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from uuid import UUID

from recalld_core.db.isolation import in_tenant
from recalld_core.digests import as_json
from recalld_core.listing import Listing

Columns = Mapping[str, Callable[[Any], object]]

ROWS_A_PIECE = 200
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel reads UTF-8 as the machine's own code page
FORMULA_SIGNS = ("=", "+", "-", "@")


def csv_lines(listing: Listing[Any], *, tenant_id: UUID, columns: Columns) -> Iterator[str]:
    """The whole list, in pieces. No transaction stays open while a slow reader takes one."""
    yield BYTE_ORDER_MARK + _lines([columns])
    cursor = None
    while True:
        with in_tenant(tenant_id, snapshot=True):
            page = listing.page(cursor=cursor, limit=ROWS_A_PIECE)
            piece = _lines([_cell(read(item)) for read in columns.values()] for item in page.items)
        yield piece
        if (cursor := page.next) is None:
            return


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def _cell(value: object) -> object:
    match as_json(value):
        case str(text):
            return f"'{text}" if text.lstrip().startswith(FORMULA_SIGNS) else text
        case (dict() | list() | bool()) as structure:
            return json.dumps(structure, ensure_ascii=False)
    return value
