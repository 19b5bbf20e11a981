"""Read one scope's passages, and the changes to them, into arrays that can be searched in memory."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from recall.embedders import Vectors
from recall.ranking.candidates import stated_terms
from recall.retrieval.backends.exact import placed
from recall.retrieval.conditions import SearchConditions, postings_of
from recalld_core.actions import INVALIDATING_ACTIONS
from recalld_core.db.sql import Bindings

ENTRY_BYTES = 900
"""One entry takes this much memory, including its look-up tables, as measured with tracemalloc."""

Rows = NDArray[np.intp]
Keys = NDArray[np.bytes_]

POSTING = np.dtype([("key", "S16"), ("count", ">i4"), ("length", ">i4")])
PackedPostings = NDArray[np.void]

# The actions are literals, so that the partial index matches.
_INVALIDATING = ", ".join(f"'{action}'" for action in INVALIDATING_ACTIONS)


class Entry(NamedTuple):
    passage_id: UUID
    source_id: UUID
    chunk_id: UUID
    occurred_at: datetime
    expires_at: datetime | None
    dedupe_key: str | None
    speaker: str
    role: str
    length: int
    stated: float | None
    session: UUID | None
    position: int


@dataclass(frozen=True, kw_only=True, eq=False)
class ScopeSnapshot:
    """The searchable contents of one scope. A row is an index into `entries`.

    Threads share a snapshot, so it is never changed in place.
    """

    entries: Sequence[Entry]
    keys: Keys
    """The `passage_id` of each entry."""
    sources: Keys
    vectors: Vectors
    """There is one vector for each window. A passage that the embedder refused has none."""
    owners: Rows
    """For each vector, this is the row of its passage."""

    @property
    def size(self) -> int:
        return self.vectors.nbytes + ENTRY_BYTES * (len(self.entries) + 1)

    def renewed(self, source_ids: Collection[UUID], *, now_holding: "ScopeSnapshot") -> "ScopeSnapshot":
        """Return a snapshot in which these sources' passages are replaced by those in `now_holding`."""
        kept = ~self.of_sources(source_ids)
        entries = [self.entries[row] for row in np.flatnonzero(kept).tolist()]
        windows, new_rows = kept[self.owners], np.cumsum(kept) - 1
        vectors = [each for each in (self.vectors[windows], now_holding.vectors) if len(each)]
        return ScopeSnapshot(
            entries=[*entries, *now_holding.entries],
            keys=np.concatenate([self.keys[kept], now_holding.keys]),
            sources=np.concatenate([self.sources[kept], now_holding.sources]),
            vectors=np.concatenate(vectors) if vectors else now_holding.vectors,
            owners=np.concatenate([new_rows[self.owners[windows]], now_holding.owners + len(entries)]),
        )

    def of_sources(self, source_ids: Collection[UUID]) -> NDArray[np.bool_]:
        return np.isin(self.sources, keys_of(source_ids))

    def cosines(self, vector: Vectors) -> Vectors:
        """Return the cosine of each passage's best window, or -inf for a passage that has no vector."""
        best = np.full(len(self.entries), -np.inf, dtype=np.float32)
        if len(self.vectors):
            # `@` is avoided because BLAS starts threads and sums equal rows in different orders, which breaks
            # ties.
            np.maximum.at(best, self.owners, np.einsum("wd,d->w", self.vectors, vector))
        return best

    def rows_of(self, keys: Keys) -> tuple[Rows, NDArray[np.bool_]]:
        """Return the rows of the keys that this snapshot holds, and a mask that says which keys those are."""
        in_order, rows = self._by_key
        places = np.searchsorted(in_order, keys).clip(max=len(in_order) - 1)
        here = in_order[places] == keys
        return rows[places[here]], here

    @cached_property
    def sessions(self) -> dict[UUID, list[tuple[int, bytes, int]]]:
        """Map each session to its passages in order, each as a position, a key and a row."""
        sessions = defaultdict(list)
        for row, (entry, key) in enumerate(zip(self.entries, self.keys.tolist(), strict=True)):
            if entry.session:
                sessions[entry.session].append((entry.position, key, row))
        return {session: sorted(turns) for session, turns in sessions.items()}

    @cached_property
    def speakers(self) -> Counter[str]:
        return Counter([entry.speaker for entry in self.entries])

    @cached_property
    def length(self) -> int:
        return sum([entry.length for entry in self.entries])

    @cached_property
    def _by_key(self) -> tuple[Keys, Rows]:
        rows = np.argsort(self.keys, kind="stable")
        return self.keys[rows], rows


def keys_of(ids: Collection[UUID]) -> Keys:
    return np.frombuffer(b"".join([each.bytes for each in ids]), dtype="S16")


@dataclass(frozen=True, kw_only=True)
class ScopeChanges:
    """What has changed in some scopes since they were cached.

    The ledger's lock stamps changes in the order of their commits, so no change can turn up late.
    """

    at: datetime
    """The time of the ledger's last entry."""
    invalidated_at: datetime | None
    """The time of the last change that versions' validity does not show, such as an erasure or an import."""
    sources: Mapping[UUID, Collection[UUID]]
    """Maps each scope to the sources that have a version that has begun or ended."""


def read_changes(since: Mapping[UUID, datetime | None], *, most: int) -> ScopeChanges:
    bind = Bindings()
    of_scope = "FROM recall_version WHERE tenant_id = %(tenant)s AND scope_id = cached.scope_id"
    rows = bind.fetch(f"""
        SELECT
            (SELECT at FROM tenants_ledgerhead WHERE tenant_id = %(tenant)s),
            (
                SELECT max(at) FROM tenants_ledgerentry
                WHERE tenant_id = %(tenant)s AND action IN ({_INVALIDATING})
            ),
            cached.scope_id,
            ARRAY(
                SELECT source_id {of_scope} AND valid_from > cached.since
                UNION ALL SELECT source_id {of_scope} AND valid_until > cached.since
                LIMIT {bind(most)}
            )
        FROM unnest({bind.ids(since)}, {bind(list(since.values()))}::timestamptz[]) cached (scope_id, since)
    """)
    at, invalidated_at, *_ = rows[0]
    return ScopeChanges(
        at=at, invalidated_at=invalidated_at, sources={scope_id: changed for *_, scope_id, changed in rows}
    )


def would_fit(scope_id: UUID, *, embedder_id: str, max_bytes: int) -> bool:
    bind = Bindings()
    [(size,)] = bind.fetch(f"""
        SELECT coalesce(sum(size), 0) FROM (
            SELECT 2 * pg_column_size(embedding) + CASE "window" WHEN 0 THEN {ENTRY_BYTES} ELSE 0 END AS size
            FROM recall_vector
            WHERE tenant_id = %(tenant)s AND scope_id = {bind(scope_id)} AND embedder = {bind(embedder_id)}
                AND live
            LIMIT {bind(max_bytes // ENTRY_BYTES)}
        ) vectors
    """)
    return bool(size <= max_bytes)


def read_snapshot(
    conditions: SearchConditions,
    scope_id: UUID,
    *,
    embedder_id: str,
    source_ids: Collection[UUID] | None = None,
) -> ScopeSnapshot:
    """Read a snapshot of the whole scope, or of only the given sources in it."""
    bind, whole = Bindings(), replace(conditions, scope_ids=[scope_id], hidden_sources=[], some_expired=False)
    wanted = whole.rows("passage", bind, passage_id="id")
    if source_ids is not None:  # `placed` applies the other conditions.
        wanted = f"passage.tenant_id = %(tenant)s AND passage.source_id = ANY({bind.ids(source_ids)})"
    rows = bind.fetch(f"""
        SELECT
            passage.id, passage.source_id, placed.id, placed.occurred_at, placed.expires_at,
            placed.dedupe_key, passage.speaker, placed.role, passage.length, placed.turn_text,
            placed.session_id, placed.position, said.windows, said.vectors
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
    return ScopeSnapshot(
        entries=entries,
        keys=keys_of([entry.passage_id for entry in entries]),
        sources=keys_of([entry.source_id for entry in entries]),
        vectors=_widened(b"".join([vectors for *_, vectors in rows if vectors]), windows=len(owners)),
        owners=owners,
    )


def read_postings(
    conditions: SearchConditions, terms: Collection[str]
) -> list[tuple[UUID, str, PackedPostings]]:
    """Read the terms' postings, by scope and term.

    They are not cached, as they would take ten times the room.
    """
    if not terms:
        return []
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT posting.scope_id, posting.term,
            string_agg(uuid_send(passage_id) || int8send(posting.count::int8 << 32 | posting.length), '')
        FROM {postings_of(terms, conditions, bind)}
        WHERE posting.live
        GROUP BY posting.scope_id, posting.term
    """)
    return [(scope_id, term, np.frombuffer(packed, dtype=POSTING)) for scope_id, term, packed in rows]


def _widened(halves: bytes, *, windows: int) -> Vectors:
    return np.frombuffer(halves, dtype=">f2").astype(np.float32).reshape(windows, -1 if windows else 0)
