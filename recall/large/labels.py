"""What a filter can ask of a version, as short texts in an order that a B-tree can serve.

A label is a name and then a value. Every version that passes a filter has a label in each of the filter's
covers, but so may others: the filter itself always has the last word.
"""

import hashlib
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from recall.filters import ORDERINGS, Condition, Filter, Group
from recall.request import RecallRequest

MOST_OF_METADATA = 32
OVERFLOW = "*"
"""Stands for the labels past that number, so it is part of every cover of metadata."""
KEPT_CHARS = 24
KINDS = ("document", "turn")

_LAST = "~"  # after every type's letter and every hexadecimal digit
_ARRAY_INDEX = re.compile(r"\.\s*[-+]?\d+(\.|$)")


class Span(NamedTuple):
    """Both ends are included."""

    first: str
    last: str


Cover = list[Span]


def labels_of(*, kind: str, collection: str, occurred_at: datetime, metadata: Mapping[str, Any]) -> set[str]:
    described = list(islice(_described(metadata), MOST_OF_METADATA + 1))
    if len(described) > MOST_OF_METADATA:
        described[-1] = OVERFLOW
    return {_dated(kind, occurred_at), _collection(collection), *described}


def covers(request: RecallRequest, metadata_filter: Filter | None) -> list[Cover]:
    """Any one of them will do. There is none for a filter that only excludes."""
    found = [[*cover, _only(OVERFLOW)] for cover in _covers(metadata_filter)] if metadata_filter else []
    if request.collections:
        found.insert(0, [_only(_collection(name)) for name in request.collections])
    if request.kind or request.since or request.until:
        since = request.since or datetime.min.replace(tzinfo=UTC)
        until = request.until or datetime.max.replace(tzinfo=UTC)
        kinds = [request.kind] if request.kind else KINDS
        found.insert(0, [Span(_dated(kind, since), _dated(kind, until)) for kind in kinds])
    return [sorted(set(cover)) for cover in found]


def covered_whole(request: RecallRequest, metadata_filter: Filter | None) -> bool:
    """Whether nearly all that its one cover finds will pass."""
    others = bool(request.collections) + bool(request.kind or request.since or request.until)
    match metadata_filter:
        case None:
            return others == 1
        case Group("AND", [Condition(operator="eq" | "in")]):
            return others == 0
    return False


def _described(metadata: Mapping[str, Any], *, within: str = "") -> Iterator[str]:
    for key, value in metadata.items():
        name = _name(within + key)
        yield name + _value(value)
        if isinstance(value, dict):
            yield from _described(value, within=f"{within}{key}.")
        elif isinstance(value, list):
            yield from (f"{name}e{_value(item)}" for item in value)


def _covers(node: Filter) -> list[Cover]:
    if isinstance(node, Condition):
        return [cover] if (cover := _cover(node)) else []
    if node.joiner == "AND":
        return [*_between(node), *(cover for member in node.members for cover in _covers(member))]
    each = [_covers(member) for member in node.members]
    return [[span for options in each for span in options[0]]] if node.joiner == "OR" and all(each) else []


def _between(group: Group) -> Iterator[Cover]:
    """Two bounds on one key, each of which may keep half."""
    bounds: dict[str, Cover] = defaultdict(list)
    for member in group.members:
        if isinstance(member, Condition) and member.operator in ORDERINGS:
            bounds[member.key] += _cover(member)
    for spans in bounds.values():
        if len(spans) > 1:
            yield [Span(max(span.first for span in spans), min(span.last for span in spans))]


def _cover(condition: Condition) -> Cover:
    if _ARRAY_INDEX.search(condition.key):
        return []
    name, value = _name(condition.key), condition.value
    match condition.operator:
        case "eq":
            return [_only(name + _value(value))]
        case "in":
            return [_only(name + _value(item)) for item in value]
        case "exists" if value:
            return [Span(name, name + _LAST)]
        case "contains":
            in_any_string = [Span(f"{name}s", f"{name}t")] if isinstance(value, str) else []
            return [_only(f"{name}e{_value(value)}"), *in_any_string]
        case operator if operator in ORDERINGS:
            bound = name + _value(value)[: 1 + KEPT_CHARS]
            start, end = ("s", "t") if isinstance(value, str) else ("n", "o")
            return [Span(bound, name + end) if operator[0] == "g" else Span(name + start, bound + _LAST)]
    return []


def _only(label: str) -> Span:
    return Span(label, label)


def _name(key: str) -> str:
    return f"m{_digest(key)}"


def _collection(name: str) -> str:
    return f"c{_digest(name)}"


def _dated(kind: str, at: datetime) -> str:
    return kind[0] + _number(at.timestamp())


def _value(value: Any) -> str:
    match value:
        case str():
            return f"s{value[:KEPT_CHARS]}{_digest(value) if len(value) > KEPT_CHARS else ''}"
        case bool():
            return f"b{value:d}"
        case int() | float():
            return f"n{_number(value)}"
    return "x"


def _number(number: float) -> str:
    """The bits of a float, changed so that they sort as the numbers do."""
    (bits,) = struct.unpack(">Q", struct.pack(">d", max(-1e308, min(number, 1e308)) + 0.0))
    return f"{bits ^ (2**64 - 1 if bits >> 63 else 2**63):016x}"


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=4).hexdigest()
