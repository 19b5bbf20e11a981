"""JSON files: each record of a list is written as a table's row is, and each value is named by its path."""

from collections.abc import Iterator
from typing import Any

from recall.parsers.document import Block, Document
from recall.parsers.jsonl import leaves, records_in
from recall.parsers.tables import named_values
from recall.parsers.text import decode


def parse(content: bytes, encoding: str | None = None) -> Document:
    decoded = decode(content, encoding)
    records = records_in(decoded.text, as_typed=True)
    blocks = (block for _, record in records for block in _blocks(record))
    return Document.of_blocks(blocks, warnings=decoded.warnings)


def _blocks(value: Any, path: str = "") -> Iterator[Block]:
    """An object's own values share a line. The records that it holds follow, a line for each."""
    if isinstance(value, list) and _holds_records(value):
        for item in value:
            yield from _blocks(item, path)
    elif isinstance(value, dict):
        is_index = all(isinstance(item, dict) for item in value.values())
        nested = {key: item for key, item in value.items() if is_index or _holds_records(item)}
        yield Block(named_values(leaves({key: value[key] for key in value if key not in nested}, path)))
        for key, item in nested.items():
            yield from _blocks(item, f"{path}.{key}" if path else key)
    else:
        yield Block(named_values(leaves(value, path)))


def _holds_records(value: Any) -> bool:
    if isinstance(value, dict):
        items = value.values()
        return any(map(_holds_records, items)) or (len(items) > 1 and all(type(i) is dict for i in items))
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)
