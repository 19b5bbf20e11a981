"""Write a listing as CSV, and define the columns of each audit list."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any
from uuid import UUID

from audit.ledger import sentence
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import as_json
from recalld_core.listing import Listing

Columns = Mapping[str, Callable[[Any], object]]

ROWS_PER_PIECE = 200
BYTE_ORDER_MARK = "\ufeff"  # Without this mark, Excel reads UTF-8 as the machine's own code page.
FORMULA_SIGNS = ("=", "+", "-", "@")


def csv_lines(listing: Listing[Any], *, tenant_id: UUID, columns: Columns) -> Iterator[str]:
    """Yield the whole listing as CSV, in pieces.

    No transaction stays open while a slow client reads a piece.
    """
    yield BYTE_ORDER_MARK + _lines([columns])
    cursor = None
    while True:
        with in_tenant(tenant_id, snapshot=True):
            page = listing.page(cursor=cursor, limit=ROWS_PER_PIECE)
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


def _at(path: str) -> Callable[[Any], object]:
    """Return a function that follows a dotted path of attributes, and stops at the first empty value."""
    return lambda item: reduce(lambda value, name: value and getattr(value, name), path.split("."), item)


def _of(owner: str, *names: str) -> Columns:
    return {name: _at(f"{owner}.{name}".lstrip(".")) for name in names}


def _address(scope: str) -> Columns:
    return _of(f"{scope}.address", "user_id", "case_id", "audience")


_RECALL: Columns = {
    "recall_id": _at("receipt.id"),
    **_of("receipt", "at", "actor", "purpose"),
    **{f"{owner}_id": _at(f"receipt.{owner}.external_id") for owner in ("user", "case", "session")},
    "query": _at("receipt.query"),
}

RECEIPTS: Columns = {
    **_RECALL,
    **_of("receipt", "empty_reason", "run_id"),
    "context": _at("context"),
    "erased_results": lambda told: sum(given.erased for given in told.hits),
    "signals": lambda told: [signal.kind for signal in told.signals],
}
EXPOSURE: Columns = {**_RECALL, **_of("", "version", "via", "chunk_ids", "answer_ids")}
ANSWERS: Columns = {
    **_of("version", "source_id", "occurred_at"),
    "version": _at("version.number"),
    **_address("version.scope"),
    "text": _at("version.text"),
    **_of("", "linked", "basis"),
    "recall_ids": lambda said: [cited.recall_id for cited in said.recalls],
    "sources": lambda said: [vars(source) for cited in said.recalls for source in cited.sources],
}
HISTORY: Columns = {
    **_of("", "source_id", "collection", "external_id"),
    "version": _at("number"),
    "state": _at("state_then"),
    **_of("", "valid_from", "valid_until", "actor"),
    **_address("scope"),
    **_of("", "title", "text"),
}
CHANGES: Columns = {
    **_of("", "sequence", "at", "actor", "change", "source_id", "external_id"),
    "from_version": _at("before.number"),
    "to_version": _at("after.number"),
    **_of("", "changed_fields", "diff"),
}
LEDGER: Columns = {
    **_of("", "format", "sequence", "at", "action", "actor", "details", "previous", "hash"),
    "sentence": sentence,
}
ERASURES: Columns = _of(
    "",
    "id",
    "subject",
    "status",
    "error",
    "actor",
    "requested_at",
    "erased_at",
    "counts",
    "survives",
    "entry",
)
