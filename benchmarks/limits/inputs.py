"""Requests of a given size for each limit, and awkward ones that stay within them all."""

import itertools
import random
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.limits.calls import Call, post, spaces
from recalld_core.limits import Limits

LIMITS = Limits()
USER = "measured"
"""Everything is written for this user, whose erasure then clears the worker's queue."""
MANY = 700_000
"""About as many small items as a body has room for."""


@dataclass(frozen=True)
class Edge:
    name: str
    limit: int
    of_size: Callable[[int], Call]


def source(text: str = "A note.", **fields: object) -> Call:
    return post("/v1/sources", text=text, user_id=USER, wait=False, **fields)


def turn(**fields: object) -> Call:
    return post(
        "/v1/turns", turns=[{"role": "user", "content": "Hello.", **fields}], user_id=USER, wait=False
    )


def recall(query: str = "When are refunds paid?", **fields: object) -> Call:
    return post("/v1/recall", query=query, **fields)


def drawn(pieces: Sequence[str], chars: int) -> str:
    """In random order, since the service embeds a passage that repeats only once."""
    count = 1 + chars // min(map(len, pieces))
    return "".join(random.Random(0).choices(pieces, k=count))[:chars]


def repeated(piece: str, chars: int) -> str:
    return (piece * (chars // len(piece) + 1))[: chars - 1] + "a"


def prose(chars: int) -> str:
    words = (
        "refunds are paid within days of a return and the parcel leaves our depot when your order is ready"
    )
    return drawn([*(f"{word} " for word in words.split()), "again. "], chars)


def _body(size: int) -> Call:
    [note] = source().pieces
    return Call("/v1/sources", [note, *spaces(size - len(note))])


def _file(size: int) -> Call:
    head = (
        f'--edge\r\nContent-Disposition: form-data; name="user_id"\r\n\r\n{USER}\r\n'
        '--edge\r\nContent-Disposition: form-data; name="file"; filename="note.html"\r\n\r\n<p>A note.'
    )
    pieces = [head.encode(), *spaces(size - len("<p>A note.")), b"\r\n--edge--\r\n"]
    return Call("/v1/sources", pieces, {"Content-Type": "multipart/form-data; boundary=edge"})


def _batch(items: int, **fields: object) -> Call:
    notes = [{"text": f"Note {number}.", "user_id": USER, **fields} for number in range(items)]
    return post("/v1/sources/batch", sources=notes, wait=False)


def _nested(depth: int) -> Any:
    return {"a": _nested(depth - 1)} if depth else 0


def _keys(count: int, value: object = 0) -> dict[str, object]:
    names = map("".join, itertools.product(string.ascii_letters, repeat=4))
    return dict.fromkeys(itertools.islice(names, count), value)


EDGES = (
    Edge("JSON body", LIMITS.body_bytes, _body),
    Edge("JSON body, in chunks", LIMITS.body_bytes, lambda size: replace(_body(size), chunked=True)),
    Edge("File", LIMITS.file_bytes, _file),
    Edge("File, in chunks", LIMITS.file_bytes, lambda size: replace(_file(size), chunked=True)),
    Edge("Text", LIMITS.text_chars, lambda chars: source(repeated(prose(10_000), chars))),
    Edge("Query", LIMITS.query_chars, lambda chars: recall(prose(chars))),
    Edge("Batch", LIMITS.batch_items, _batch),
    Edge("Metadata's size", LIMITS.metadata_bytes, lambda size: source(metadata={"a": "a" * (size - 8)})),
    Edge("Metadata's depth", LIMITS.metadata_depth, lambda depth: source(metadata=_nested(depth))),
    Edge("Id", LIMITS.id_chars, lambda chars: source(external_id=drawn("語😀é", chars))),
    Edge(
        "Filter's size",
        LIMITS.filter_bytes,
        lambda size: recall(filters={"a": {"contains": "a" * (size - 21)}}),
    ),
    Edge(
        "Filter's conditions", LIMITS.filter_conditions, lambda count: recall(filters=_keys(count, {"ne": 1}))
    ),
    Edge("Values in a turn", LIMITS.turn_values, lambda count: turn(extra=[0] * (count - 3))),
    Edge("top_k", LIMITS.top_k, lambda count: recall(top_k=count, threshold=-1)),
)

AWKWARD: dict[str, Callable[[], Call]] = {
    "A full batch with 10 kB of text each": lambda: _batch(1000, text=prose(10_000)),
    "A full batch with 1,000 metadata keys each": lambda: _batch(1000, metadata=_keys(1000)),
    "A full batch with 1,000 unknown fields each": lambda: _batch(1000, **_keys(1000)),
    "700,000 unknown fields": lambda: source(**_keys(MANY)),  # type: ignore[arg-type]
    "3 million empty lists": lambda: source(metadata={"a": [[]] * 3_000_000}),
    "5 million numbers as metadata": lambda: source(metadata={"a": [0] * 5_000_000}),
    "5 million numbers in a turn": lambda: turn(extra=[0] * 5_000_000),
    "A million huge numbers in a turn": lambda: turn(extra=[1e308] * 1_000_000),
    "700,000 parts in a turn": lambda: turn(content=[{"text": "a"}] * MANY),
    "A turn of unclosed context blocks": lambda: turn(content=repeated('<memory source="', 4_000_000)),
    "A million faulty recall ids": lambda: post(
        "/v1/turns", user_id=USER, turns=[{"role": "assistant", "recall_ids": [1] * 1000}] * 1000
    ),
    "A manifest of 140,000 files": lambda: post(
        "/v1/sources/sync", collection="files", manifest=_keys(140_000, "0" * 64)
    ),
    "A manifest of 700,000 faults": lambda: post(
        "/v1/sources/sync", collection="files", manifest=_keys(MANY)
    ),
    "A filter among a million values": lambda: recall(filters={"a": {"in": list(range(1_000_000))}}),
    "A filter among 12,000 values": lambda: recall(filters={"a": {"in": list(range(12_000))}}),
    "50 turns of 99,000 numbers": lambda: post(
        "/v1/turns", user_id=USER, turns=[{"role": "tool", "extra": [0] * 99_000}] * 50
    ),
    "A filter on 9 MB of text": lambda: recall(filters={"a": {"contains": "a" * 9_000_000}}),
    "A million brackets deep": lambda: Call("/v1/sources", [b"[" * 1_000_000]),
    "A number of 9 million digits": lambda: Call("/v1/recall", [b'{"top_k":', b"9" * 9_000_000, b"}"]),
    "A header of 100 MB": lambda: Call("/healthz", headers={"X-Padding": "a" * 100_000_000}),
    "An address of 100 MB": lambda: Call("/healthz?" + "a" * 100_000_000),
}

QUERIES = {
    "A query without a space": drawn(string.ascii_letters, LIMITS.query_chars),
    "A query of 1,600 different words": " ".join(_keys(1600)),
    "A query of Chinese": drawn([chr(0x4E00 + number) for number in range(3000)], LIMITS.query_chars),
    "A query of dates": repeated("3 May 2024 ", LIMITS.query_chars),
}

TEXTS: dict[str, Callable[[int], str]] = {
    "No space, random letters": lambda chars: drawn(string.ascii_letters, chars),
    "No space, one letter": lambda chars: repeated("a", chars),
    "Spaces": lambda chars: repeated(" ", chars),
    "Line ends": lambda chars: repeated("\n", chars),
    "Full stops": lambda chars: repeated(".", chars),
    "Combining accents": lambda chars: repeated("\u0301", chars),
}
"""Each takes at most two bytes a character in JSON, so the longest text fits in a body."""
