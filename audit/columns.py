"""The columns of each list as a spreadsheet."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from audit.queries.ledger import sentence
from audit.spreadsheet import Columns


def _at(path: str) -> Callable[[Any], object]:
    """An attribute of an attribute, or None where the way ends early."""
    return lambda item: reduce(lambda value, name: value and getattr(value, name), path.split("."), item)


def _of(owner: str, *names: str) -> Columns:
    return {name: _at(f"{owner}.{name}".lstrip(".")) for name in names}


def _address(scope: str) -> Columns:
    return _of(f"{scope}.address", "user_id", "case_id", "audience")


_RECALL: Columns = {
    "recall_id": _at("receipt.id"),
    **_of("receipt", "at", "actor", "purpose"),
    **{f"{party}_id": _at(f"receipt.{party}.external_id") for party in ("user", "case", "session")},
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
