"""What a copy needs from Postgres."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from recall.embedders import Vectors
from recall.ranking.candidates import stated_terms
from recall.search.copies.copy import ENTRY_BYTES, Copy, Entry, keys_of
from recall.search.eligible import Eligible
from recall.search.measuring import placed
from recall.search.postings import postings_of
from recalld_core.db.sql import Bindings
from recalld_core.models import ROUTINE_ACTIONS

POSTING = np.dtype([("key", "S16"), ("count", ">i4"), ("length", ">i4")])
Postings = NDArray[np.void]

_ROUTINE = ", ".join(f"'{action}'" for action in ROUTINE_ACTIONS)  # as literals, to match the index


@dataclass(frozen=True, kw_only=True)
class News:
    """The ledger's lock stamps changes in the order of their commits, so none can turn up late."""

    at: datetime
    """The time of the ledger's last entry."""
    upheaval: datetime | None
    """That of the last one that versions' validity would not show: an erasure, an archiving, an import."""
    sources: Mapping[UUID, Collection[UUID]]
    """For each scope, those with a version that has begun or ended."""


def read_news(since: Mapping[UUID, datetime | None], *, most: int) -> News:
    bind = Bindings()
    of_scope = "FROM recall_version WHERE tenant_id = %(tenant)s AND scope_id = copied.scope_id"
    rows = bind.fetch(f"""
        SELECT
            (SELECT at FROM tenants_ledgerhead WHERE tenant_id = %(tenant)s),
            (
                SELECT max(at) FROM tenants_ledgerentry
                WHERE tenant_id = %(tenant)s AND NOT action IN ({_ROUTINE})
            ),
            copied.scope_id,
            ARRAY(
                SELECT source_id {of_scope} AND valid_from > copied.since
                UNION ALL SELECT source_id {of_scope} AND valid_until > copied.since
                LIMIT {bind(most)}
            )
        FROM unnest({bind.ids(since)}, {bind(list(since.values()))}::timestamptz[]) copied (scope_id, since)
    """)
    at, upheaval, *_ = rows[0]
    return News(at=at, upheaval=upheaval, sources={scope_id: changed for *_, scope_id, changed in rows})


def would_fit(scope_id: UUID, *, embedder_id: str, most_bytes: int) -> bool:
    bind = Bindings()
    [(size,)] = bind.fetch(f"""
        SELECT coalesce(sum(size), 0) FROM (
            SELECT 2 * pg_column_size(embedding) + CASE "window" WHEN 0 THEN {ENTRY_BYTES} ELSE 0 END AS size
            FROM recall_vector
            WHERE tenant_id = %(tenant)s AND scope_id = {bind(scope_id)} AND embedder = {bind(embedder_id)}
                AND live
            LIMIT {bind(most_bytes // ENTRY_BYTES)}
        ) vectors
    """)
    return bool(size <= most_bytes)


def read_copy(
    eligible: Eligible, scope_id: UUID, *, embedder_id: str, source_ids: Collection[UUID] | None = None
) -> Copy:
    """Of the whole scope, or of some of its sources."""
    bind, whole = Bindings(), replace(eligible, scope_ids=[scope_id], hidden_sources=[], some_expired=False)
    wanted = whole.rows("passage", bind, passage_id="id")
    if source_ids is not None:  # `placed` sees to the rest
        wanted = f"passage.tenant_id = %(tenant)s AND passage.source_id = ANY({bind.ids(source_ids)})"
    rows = bind.fetch(f"""
        SELECT
            passage.id, passage.source_id, placed.id, placed.occurred_at, placed.expires_at, placed.likeness,
            passage.speaker, placed.role, passage.length, placed.turn_text, placed.session_id,
            placed.position, said.windows, said.vectors
        FROM recall_passage passage, {placed(whole, bind)}, LATERAL (
            SELECT count(*) AS windows, string_agg(substr(halfvec_send(embedding), 5), '') AS vectors
            FROM recall_vector
            WHERE tenant_id = %(tenant)s AND passage_id = passage.id AND embedder = {bind(embedder_id)}
        ) said
        WHERE {wanted}
    """)
    entries = [
        Entry._make(
            (*row, length, None if text is None else stated_terms(text, length=length), session, place)
        )
        for *row, length, text, session, place, _, _ in rows
    ]
    owners = np.repeat(np.arange(len(rows)), [windows for *_, windows, _ in rows])
    return Copy(
        entries=entries,
        keys=keys_of([entry.passage_id for entry in entries]),
        sources=keys_of([entry.source_id for entry in entries]),
        vectors=_widened(b"".join([vectors for *_, vectors in rows if vectors]), windows=len(owners)),
        owners=owners,
    )


def _widened(halves: bytes, *, windows: int) -> Vectors:
    return np.frombuffer(halves, dtype=">f2").astype(np.float32).reshape(windows, -1 if windows else 0)


def read_postings(eligible: Eligible, terms: Collection[str]) -> list[tuple[UUID, str, Postings]]:
    """By scope and term. They stay in Postgres, where they take ten times the room of the rest."""
    if not terms:
        return []
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT posting.scope_id, posting.term,
            string_agg(uuid_send(passage_id) || int8send(posting.count::int8 << 32 | posting.length), '')
        FROM {postings_of(terms, eligible, bind)}
        WHERE posting.live
        GROUP BY posting.scope_id, posting.term
    """)
    return [(scope_id, term, np.frombuffer(packed, dtype=POSTING)) for scope_id, term, packed in rows]
