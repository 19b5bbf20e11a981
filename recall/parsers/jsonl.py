"""JSON lines: each record is written as a table's row is."""

import json
import re
from collections.abc import Iterator
from typing import Any

from recall.parsers.document import Block, Document, UnreadableFile
from recall.parsers.tables import named_values
from recall.parsers.text import decode, read_text

# Blanks, the marks that joined files keep, and the comments and code fences of pasted ones.
_BETWEEN_RECORDS = re.compile(r"(?:[\s\x1a\ufeff]++|(?://|#|```).*)*+")


def parse(content: bytes, encoding: str | None = None) -> Document:
    decoded = decode(content, encoding)
    records = records_in(decoded.text, as_typed=True)
    blocks = (Block(named_values(leaves(record))) for _, record in records)
    return Document.of_blocks(blocks, warnings=decoded.warnings)


def read_records(content: bytes, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    return records_in(read_text(content, encoding))


def records_in(text: str, *, as_typed: bool = False) -> Iterator[tuple[int, Any]]:
    """Yield each record with the number of its first line. Records may span lines, or all be in one list.

    With `as_typed`, a decimal number stays a string, so that 12.50 does not become 12.5.
    """
    decoder = json.JSONDecoder(strict=False, parse_float=str if as_typed else None)
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep or too long").removesuffix(" at")
            # A record may be the whole file, so the place at which reading stopped is given too.
            if isinstance(error, json.JSONDecodeError) and error.lineno != line:
                cause += f", at line {error.lineno}, column {error.colno}"
            raise UnreadableFile(f"Line {line} is not valid JSON ({cause}).") from None
        yield from ((line, record) for record in (value if isinstance(value, list) else [value]))


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    match value:
        case dict():
            for key, item in value.items():
                yield from leaves(item, f"{path}.{key}" if path else key)
        case list():
            for item in value:
                yield from leaves(item, path)
        case str():
            yield path, value
        case bool() | int() | float():
            yield path, json.dumps(value)
