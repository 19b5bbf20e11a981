"""Read from Postgres the passages of one scope, or those that have changed since a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from recall.request import RecallRequest
from recall.retrieval.backends.cached.snapshot import (
    BYTES_FOR_A_CHARACTER,
    ENTRY_BYTES,
    POSTING,
    Entry,
    Lesson,
    Passages,
)
from recall.retrieval.backends.exact import PLACED_COLUMNS, placed, placed_of
from recall.retrieval.backends.lessons import lesson_of
from recall.retrieval.cache import LEDGER_TIME, changed_sources
from recall.retrieval.chunks import PACKED_VERSION, StoredChunk, StoredVersion
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.person import IS_CORRECTED, embedded, halves_of, widened
from recalld_core.db import sql
from recalld_core.db.sql import Bindings, row_of

TERM_BYTES = 130
MAX_LABEL_BYTES = "4000 + 8 * version.length"
"""This is SQL for the size up to which a version's labels are kept. A turn's text is among them twice."""

_STORED_POSTING = np.dtype([("key", "S16"), ("count", ">i4")])
_LABELS = {
    "source_id": "source.id",
    "kind": "source.kind",
    "collection": "version.collection",
    "created_at": "source.created_at",
    "expires_at": "version.expires_at",
    "session": "source.session_id",
    "version_length": "version.length",
    "noticed_in": "source.noticed_in_id",
    "is_corrected": IS_CORRECTED,
    "category": "source.category",
    "is_distilled": "source.provenance IS NOT NULL",
    "replaces": """CASE WHEN source.provenance IS NOT NULL THEN ARRAY(
        SELECT older_id FROM recall_replacement WHERE tenant_id = %(tenant)s AND newer_id = source.id
    ) END""",
}
"""These are the last fields of an `Entry`, in their order."""


class SnapshotKey(NamedTuple):
    """What a snapshot is of. Any other change that would make it wrong moves `invalidated_at`."""

    tenant_id: UUID
    scope_id: UUID
    embedder_id: str
    language: str


@dataclass(frozen=True, kw_only=True)
class Reading:
    at: datetime
    """Every change up to this time of the ledger is in what was read."""
    user_id: UUID | None
    changed: Sequence[UUID]
    passages: Passages


def count_vectors(key: SnapshotKey, *, most: int) -> tuple[int, int]:
    """Return the number of the scope's vectors, up to `most`, and the least memory that they would take."""
    bind = Bindings()
    [(count, size)] = bind.fetch(f"""
        SELECT count(*), coalesce(sum(size), 0) FROM (
            SELECT 2 * pg_column_size(embedding) + CASE "window" WHEN 0 THEN {ENTRY_BYTES} ELSE 0 END AS size
            FROM recall_vector
            WHERE tenant_id = %(tenant)s AND scope_id = {bind(key.scope_id)}
                AND embedder = {bind(key.embedder_id)} AND live
            LIMIT {bind(most)}
        ) vectors
    """)
    return count, size


def read_scope(key: SnapshotKey, *, run: int, now: datetime, since: datetime | None = None) -> Reading:
    """Read the whole scope, or only the sources that have changed `since` a time.

    The statements need no common snapshot. What changes after the first of them is read again next time.
    """
    bind = Bindings()
    scope, embedder = bind(key.scope_id), f"{bind(key.embedder_id)}::text"
    changed = changed_sources(scope, since=since, bind=bind) if since else "'{}'::uuid[]"
    wanted = f"passage.tenant_id = %(tenant)s AND passage.scope_id = {scope} AND passage.live"
    postings = f"recall_posting posting WHERE tenant_id = %(tenant)s AND scope_id = {scope} AND live"
    versions = f"version.scope_id = {scope}"
    if since:  # `placed` applies the other conditions.
        versions = f"version.source_id = ANY({changed})"
        wanted = f"passage.tenant_id = %(tenant)s AND passage.source_id = ANY({changed})"
        postings = f"""recall_passage passage, LATERAL (
            SELECT * FROM recall_posting WHERE tenant_id = %(tenant)s AND passage_id = passage.id OFFSET 0
        ) posting WHERE {wanted} AND posting.live"""
    whole = SearchConditions(
        request=RecallRequest(query=""),
        at=now,
        scope_ids=[key.scope_id],
        own_scope_ids=[],
        hidden_sources=[],
        some_expired=False,
    )
    labels = [f"{column} AS {name}" for name, column in _LABELS.items()]
    statements = (
        f"SELECT {LEDGER_TIME}, scope.user_id, {changed} FROM {row_of('scope', scope)}",
        f"""
        SELECT embedded.windows, embedded.vectors, CASE WHEN NOT placed.is_turn THEN passage.text END,
            CASE WHEN lesson.embedder = {embedder} THEN ARRAY[
                {halves_of("lesson.shifted")},
                (SELECT string_agg({halves_of("cue")}, '') FROM unnest(lesson.cues) cue),
                {halves_of("lesson.query_centroid")}
            ] END,
            lesson.window, lesson.weight, lesson.capped_score, lesson.week, lesson.recalled_at,
            placed.end, placed.page, placed.heading,
            {PLACED_COLUMNS}, {", ".join(f"placed.{name}" for name in _LABELS)}
        FROM recall_passage passage
        CROSS JOIN {placed(whole, bind, "chunk.end, chunk.page, chunk.heading", *labels)}
        CROSS JOIN {embedded(embedder)}
        LEFT JOIN {lesson_of("passage.id", run=f"{bind(run)}::int")} ON {bind(run)}::int > 0
        WHERE {wanted}
        """,
        f"""
        SELECT posting.term, string_agg(uuid_send(posting.passage_id) || int4send(posting.count), '')
        FROM {postings} GROUP BY posting.term
        """,
        # The stored size is known without reading a large value, but that value may be compressed.
        f"""
        SELECT version.id, packed.labels
        FROM recall_version version, {row_of("source", "version.source_id")}, {row_of("scope", scope)},
            LATERAL (SELECT {PACKED_VERSION} AS labels OFFSET 0) packed
        WHERE version.tenant_id = %(tenant)s AND {versions}
            AND (version.valid_until IS NULL AND version.chunk_count > 0) IS TRUE
            AND coalesce(pg_column_size(version.turn), 0) < {MAX_LABEL_BYTES}
            AND octet_length(packed.labels) < {MAX_LABEL_BYTES}
        """,
    )
    heads, rows, terms, packed = sql.run([bind.statement(each) for each in statements])
    at, user_id, sources = heads[0] if heads else (now, None, [])  # An erasure has just removed the scope.
    return Reading(at=at, user_id=user_id, changed=sources, passages=_passages(rows, terms, packed))


def _passages(rows: sql.Rows, terms: sql.Rows, packed: sql.Rows) -> Passages:
    first_of_chunk, first_placed, first_label = 9, 12, -len(_LABELS)
    rows.sort(key=lambda row: row[first_placed].int)
    vectors = widened(b"".join([row[1] for row in rows]), rows=sum(row[0] for row in rows))
    places = pairwise(accumulate((row[0] for row in rows), initial=0))
    versions = {version_id: StoredVersion(labels) for version_id, labels in packed}
    entries = []
    for row, (start, end) in zip(rows, places, strict=True):
        passage, text = placed_of(row[first_placed:first_label]), row[2] or row[first_label - 1]
        lesson = _lesson(*row[3:first_of_chunk], dimensions=vectors.shape[1])
        version, rest = versions.get(passage.version_id), row[first_of_chunk:first_placed]
        chunk = StoredChunk(version, text, passage.start, *rest) if version else None
        entries.append(Entry(passage, text, vectors[start:end], lesson, chunk, *row[first_label:]))
    postings, places_of_terms = _postings(terms, entries)
    size = vectors.nbytes + sum(ENTRY_BYTES + BYTES_FOR_A_CHARACTER * len(entry.text) for entry in entries)
    size += postings.nbytes + TERM_BYTES * len(terms) + sum(2 * len(labels) for _, labels in packed)
    size += sum(2 * len(halves) for row in rows for halves in row[3] or () if halves)
    return Passages(entries=entries, vectors=vectors, postings=postings, terms=places_of_terms, size=size)


def _lesson(
    halves: Sequence[bytes | None] | None, window: int | None, *counts: Any, dimensions: int
) -> Lesson | None:
    if counts[0] is None:
        return None
    shifted, cues, centroid = (
        widened(each, rows=len(each) // (2 * dimensions)) if each and dimensions else None
        for each in halves or (None, None, None)
    )
    return Lesson(shifted, window, cues, centroid, *counts)


def _postings(
    terms: sql.Rows, entries: Sequence[Entry]
) -> tuple[NDArray[np.void], dict[str, tuple[int, int]]]:
    """Put each posting's row in place of its passage's id, and drop the postings of other passages."""
    if not entries:
        return np.empty(0, POSTING), {}
    keys = np.frombuffer(b"".join([entry.placed.passage_id.bytes for entry in entries]), dtype="S16")
    stored = np.frombuffer(b"".join([packed for _, packed in terms]), dtype=_STORED_POSTING)
    rows = np.searchsorted(keys, stored["key"]).clip(max=len(keys) - 1)
    here = keys[rows] == stored["key"]
    postings = np.empty(int(here.sum()), dtype=POSTING)
    postings["row"], postings["count"] = rows[here], stored["count"][here]
    ends = accumulate((len(packed) // _STORED_POSTING.itemsize for _, packed in terms), initial=0)
    kept_before = np.concatenate([[0], np.cumsum(here)])[list(ends)].tolist()
    return postings, dict(zip([term for term, _ in terms], pairwise(kept_before), strict=True))
