"""Turn a version's filterable fields into labels, which are short keys that a B-tree can serve.

A label is a name followed by a value. A cover is a set of ranges of labels. Every version that passes a
filter has a label in each of the filter's covers. Other versions may have one too, so the filter itself is
always applied afterwards.
"""

import hashlib
import json
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

from recall.filters import ORDERINGS, Condition, Filter, Group
from recall.indexing.ann.indexes import sketch
from recall.indexing.ann.owner import IN_SCOPE, IndexedScope, giving_way
from recall.models.sources import KINDS
from recall.request import RecallRequest

MAX_METADATA_LABELS = 32
OVERFLOW = "*"
"""A version with too much metadata gets this label in place of the rest, so every metadata cover includes it.
"""
KEPT_CHARS = 24

_LAST = "~"  # This sorts after every type's letter and every hexadecimal digit.
_ARRAY_INDEX = re.compile(r"\.\s*[-+]?\d+(\.|$)")

VERSIONS_AT_ONCE = 1_000


class LabelRange(NamedTuple):
    """A range of labels that includes both its ends."""

    first: str
    last: str


Cover = list[LabelRange]


def labels_of(*, kind: str, collection: str, occurred_at: datetime, metadata: Mapping[str, Any]) -> set[str]:
    described = list(islice(_described(metadata), MAX_METADATA_LABELS + 1))
    if len(described) > MAX_METADATA_LABELS:
        described[-1] = OVERFLOW
    return {_dated(kind, occurred_at), _collection(collection), *described}


def covers(request: RecallRequest, metadata_filter: Filter | None) -> list[Cover]:
    """Return the covers of a request's filters.

    Any one cover finds all matches. A pure exclusion has none.
    """
    found = [[*cover, _only(OVERFLOW)] for cover in _covers(metadata_filter)] if metadata_filter else []
    if request.collections:
        found.insert(0, [_only(_collection(name)) for name in request.collections])
    if request.kind or request.since or request.until:
        since = request.since or datetime.min.replace(tzinfo=UTC)
        until = request.until or datetime.max.replace(tzinfo=UTC)
        kinds = [request.kind] if request.kind else list(KINDS)
        found.insert(0, [LabelRange(_dated(kind, since), _dated(kind, until)) for kind in kinds])
    return [sorted(set(cover)) for cover in found]


def covered_whole(request: RecallRequest, metadata_filter: Filter | None) -> bool:
    """Return whether the filter has one cover, and nearly every passage in that cover passes the filter."""
    others = bool(request.collections) + bool(request.kind or request.since or request.until)
    match metadata_filter:
        case None:
            return others == 1
        case Group("AND", [Condition(operator="eq" | "in")]):
            return others == 0
    return False


def catch_up(scope: IndexedScope) -> None:
    while _label_some(scope):
        pass
    scope.run(f"UPDATE recall_largescopestats SET labelled = true WHERE {IN_SCOPE} AND NOT labelled")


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
    """Yield one narrow cover for each key that has two bounds, since either bound alone may keep half."""
    bounds: dict[str, Cover] = defaultdict(list)
    for member in group.members:
        if isinstance(member, Condition) and member.operator in ORDERINGS:
            bounds[member.key] += _cover(member)
    for spans in bounds.values():
        if len(spans) > 1:
            yield [LabelRange(max(span.first for span in spans), min(span.last for span in spans))]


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
            return [LabelRange(name, name + _LAST)]
        case "contains":
            in_any_string = [LabelRange(f"{name}s", f"{name}t")] if isinstance(value, str) else []
            return [_only(f"{name}e{_value(value)}"), *in_any_string]
        case operator if operator in ORDERINGS:
            bound = name + _value(value)[: 1 + KEPT_CHARS]
            start, end = ("s", "t") if isinstance(value, str) else ("n", "o")
            return [
                LabelRange(bound, name + end)
                if operator[0] == "g"
                else LabelRange(name + start, bound + _LAST)
            ]
    return []


def _only(label: str) -> LabelRange:
    return LabelRange(label, label)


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
    """Encode a number as hexadecimal text that sorts in numeric order."""
    (bits,) = struct.unpack(">Q", struct.pack(">d", max(-1e308, min(number, 1e308)) + 0.0))
    return f"{bits ^ (2**64 - 1 if bits >> 63 else 2**63):016x}"


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=4).hexdigest()


def _label_some(scope: IndexedScope) -> bool:
    """Label the scope's next batch of versions. Return False if none was left."""
    with giving_way():
        for after, dimensions in scope.run(
            f"SELECT labelled_until, dimensions FROM recall_largescopestats WHERE {IN_SCOPE}"
        ):
            [(until,)] = scope.run(
                f"""SELECT max(valid_from) FROM (
                        SELECT valid_from FROM recall_version
                        WHERE {IN_SCOPE} AND valid_from > %(after)s
                        ORDER BY valid_from LIMIT {VERSIONS_AT_ONCE}
                    ) next""",
                after=after,
            )
            if until:
                _label(scope, after=after, until=until, dimensions=dimensions)
                return True
    return False


def _label(scope: IndexedScope, *, after: datetime, until: datetime, dimensions: int) -> None:
    # Here and below, OFFSET 0 fixes the order of the joins, because statistics lag behind a fast-growing
    # scope.
    versions = scope.run(
        f"""SELECT version.id, version.source_id, version.number, version.chunk_count,
               source.kind, version.collection, version.occurred_at, version.metadata::text
           FROM (
               SELECT * FROM recall_version
               WHERE {IN_SCOPE} AND valid_from > %(after)s AND valid_from <= %(until)s OFFSET 0
           ) version, LATERAL (
               SELECT kind FROM recall_source WHERE tenant_id = %(tenant)s AND id = version.source_id OFFSET 0
           ) source
           WHERE version.valid_until IS NULL""",
        after=after,
        until=until,
    )
    if revised := [source_id for _, source_id, number, *_ in versions if number > 1]:
        _remove_labels(scope, source_ids=revised)
    labels = {
        str(version_id): sorted(
            labels_of(kind=kind, collection=collection, occurred_at=at, metadata=json.loads(metadata))
        )
        for version_id, *_, kind, collection, at, metadata in versions
    }
    _add_labels(scope, labels, dimensions=dimensions)
    scope.run(
        f"""UPDATE recall_largescopestats
            SET labelled_until = %(until)s, written = written + labelled::int * %(chunks)s
            WHERE {IN_SCOPE}""",
        until=until,
        chunks=sum(chunk_count or 0 for _, _, _, chunk_count, *_ in versions),
    )


def _remove_labels(scope: IndexedScope, *, source_ids: list[UUID]) -> None:
    passages = scope.run(
        f"SELECT id FROM recall_passage WHERE {IN_SCOPE} AND source_id = ANY(%(sources)s::uuid[])",
        sources=source_ids,
    )
    scope.run(
        "DELETE FROM recall_label WHERE tenant_id = %(tenant)s AND passage_id = ANY(%(passages)s::uuid[])",
        passages=[passage_id for (passage_id,) in passages],
    )


def _add_labels(scope: IndexedScope, by_version: Mapping[str, list[str]], *, dimensions: int) -> None:
    scope.run(
        f"""INSERT INTO recall_label (tenant_id, scope_id, passage_id, label, "window", sketch)
            SELECT %(tenant)s, %(scope)s, chunk.passage_id, label, coalesce(vector.window, 0), vector.sketch
            FROM jsonb_each(%(labels)s::jsonb) version
            CROSS JOIN LATERAL (
                SELECT DISTINCT passage_id FROM recall_chunk
                WHERE tenant_id = %(tenant)s AND version_id = version.key::uuid
            ) chunk
            LEFT JOIN LATERAL (
                SELECT "window", {sketch("embedding", dimensions=dimensions)} AS sketch
                FROM recall_vector
                WHERE tenant_id = %(tenant)s AND passage_id = chunk.passage_id AND embedder = %(embedder)s
                OFFSET 0
            ) vector ON true
            CROSS JOIN jsonb_array_elements_text(version.value) label
            ON CONFLICT DO NOTHING""",
        labels=json.dumps(by_version),
    )
