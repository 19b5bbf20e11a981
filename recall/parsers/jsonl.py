"""JSON lines: each record is written as a table's row is."""

import json
import re
from collections.abc import Iterator
from typing import Any

from recall.parsers.document import Block, Document, UnreadableFile
from recall.parsers.tables import named_values
from recall.parsers.text import read_text

# Blanks, the marks that joined files keep, and the comments and code fences of pasted ones.
_BETWEEN_RECORDS = re.compile(r"(?:[\s\x1a\ufeff]++|(?://|#|```).*)*+")


def parse(content: bytes) -> Document:
    return Document.of_blocks(Block(named_values(_leaves(record))) for _, record in read_records(content))


def read_records(content: bytes) -> Iterator[tuple[int, Any]]:
    """Each with the number of its first line. A record may be spread over several, or all be in one list."""
    text, decoder = read_text(content), json.JSONDecoder(strict=False)
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep or too long").removesuffix(" at")
            raise UnreadableFile(f"Line {line} is not valid JSON ({cause}).") from None
        yield from ((line, record) for record in (value if isinstance(value, list) else [value]))


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    match value:
        case dict():
            for key, item in value.items():
                yield from _leaves(item, f"{path}.{key}" if path else key)
        case list():
            for item in value:
                yield from _leaves(item, path)
        case str():
            yield path, value
        case bool() | int() | float():
            yield path, json.dumps(value)
