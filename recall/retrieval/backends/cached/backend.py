"""The search backend that works on the scope cache. It gives the same answers as `ExactBackend`."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from recall.embedders import Vectors
from recall.ranking import bm25
from recall.retrieval.backends.base import CorpusStats, EmbeddedQuery, Keywords, Measured
from recall.retrieval.backends.cached.cache import scope_cache
from recall.retrieval.backends.cached.snapshot import (
    Entry,
    PackedPostings,
    Rows,
    ScopeSnapshot,
    keys_of,
    read_postings,
)
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.sessions import REACH
from recalld_core.db.isolation import in_tenant

MAX_SCOPES = 64


def cached_backend(
    conditions: SearchConditions, *, embedder_id: str, terms: Collection[str]
) -> "CachedBackend | None":
    """Return a backend on the cache, or None if only Postgres can do the search, as with a filter."""
    if (
        conditions.needs_versions
        or not 0 < len(conditions.scope_ids) <= MAX_SCOPES
        or len(terms) > bm25.MAX_TERMS
    ):
        return None
    snapshots = scope_cache.snapshots(conditions, embedder_id=embedder_id)
    if snapshots is None:
        return None
    parts = {
        id: _ScopeView(snapshot, hidden_sources=conditions.hidden_sources)
        for id, snapshot in snapshots.items()
        if snapshot.entries
    }
    for scope_id, term, postings in read_postings(conditions, terms):
        if scope_id in parts:
            parts[scope_id].add_postings(term, postings)
    return CachedBackend(list(parts.values()))


class _KeywordScores(NamedTuple):
    keywords: NDArray[np.float64]
    coverage: NDArray[np.float64]
    identified: NDArray[np.bool_]


class _ScopeView:
    """One recall's view of one cached scope, with the scores that it has computed so far."""

    def __init__(self, snapshot: ScopeSnapshot, *, hidden_sources: Collection[UUID]) -> None:
        self.snapshot = snapshot
        self.hidden = (
            snapshot.of_sources(hidden_sources) if hidden_sources else np.zeros(len(snapshot.entries), bool)
        )
        self.postings: dict[str, tuple[Rows, PackedPostings]] = {}
        self._cosines: dict[bytes, Vectors] = {}
        self._keyword_scores: tuple[Keywords, _KeywordScores] | None = None

    def add_postings(self, term: str, postings: PackedPostings) -> None:
        rows, here = self.snapshot.rows_of(postings["key"])
        seen = ~self.hidden[rows]
        self.postings[term] = rows[seen], postings[here][seen]

    def rows_of(self, passage_ids: Collection[UUID]) -> Rows:
        rows, _ = self.snapshot.rows_of(keys_of(passage_ids))
        return rows[~self.hidden[rows]]

    def cosines(self, query: EmbeddedQuery) -> Vectors:
        if (key := query.vector.tobytes()) not in self._cosines:
            # The query is rounded to half precision, as it would be in Postgres.
            self._cosines[key] = self.snapshot.cosines(query.vector.astype(np.float16).astype(np.float32))
            self._cosines[key][self.hidden] = -np.inf
        return self._cosines[key]

    def keyword_scores(self, keywords: Keywords) -> _KeywordScores:
        if self._keyword_scores and self._keyword_scores[0] is keywords:
            return self._keyword_scores[1]
        size = len(self.snapshot.entries)
        keyword_scores = _KeywordScores(np.zeros(size), np.zeros(size), np.zeros(size, bool))
        length_cost = bm25.LENGTH_WEIGHT / max(keywords.mean_length, 1.0)
        for each in keywords.terms:
            if each.term in self.postings:
                rows, postings = self.postings[each.term]
                saturation = 1 - bm25.LENGTH_WEIGHT + length_cost * postings["length"]
                keyword_scores.keywords[rows] += (
                    each.weight * postings["count"] / (postings["count"] + saturation)
                )
                keyword_scores.coverage[rows] += each.weight
                keyword_scores.identified[rows] |= each.identifies
        self._keyword_scores = keywords, keyword_scores
        return keyword_scores

    def best(self, scores: NDArray[Any], *, above: float, limit: int) -> list[tuple[float, bytes, UUID]]:
        """Return the `limit` best rows that score over `above`, and any ties. They sort as in Postgres."""
        rows = np.flatnonzero(scores > above)
        if len(rows) > limit:
            rows = rows[scores[rows] >= np.partition(scores[rows], -limit)[-limit]]
        ids = [self.snapshot.entries[row].passage_id for row in rows.tolist()]
        return list(zip(scores[rows].tolist(), self.snapshot.keys[rows].tolist(), ids, strict=True))

    def beside(self, turn: Entry, *, step: int) -> Iterator[tuple[int, bytes, UUID]]:
        """Yield the nearest passages before a turn in its session, or after the turn if `step` is 1."""
        said = self.snapshot.sessions.get(turn.session, []) if turn.session else []
        if step > 0:
            places = range(bisect_left(said, (turn.position + 1,)), len(said))
        else:
            places = range(bisect_left(said, (turn.position,)) - 1, -1, -1)
        seen = (said[place] for place in places if not self.hidden[said[place][2]])
        for position, key, row in islice(seen, REACH):
            yield position, key, self.snapshot.entries[row].passage_id


class CachedBackend:
    """A `SearchBackend` that runs no SQL.

    It shows memory as it was in the transaction that made the backend.
    """

    def __init__(self, parts: Sequence[_ScopeView]) -> None:
        self._parts = parts

    def transaction(self, tenant_id: UUID) -> AbstractContextManager[None]:
        """The cache needs no snapshot, so one transaction both loads the results and writes the receipt."""
        return in_tenant(tenant_id, fixed_plans=True)

    def begin(self) -> Self:
        return self

    @cached_property
    def corpus_stats(self) -> CorpusStats:
        speakers: Counter[str] = Counter()
        length = 0
        for part in self._parts:
            hidden = [part.snapshot.entries[row] for row in np.flatnonzero(part.hidden).tolist()]
            speakers.update(part.snapshot.speakers)
            speakers.subtract(entry.speaker for entry in hidden)
            length += part.snapshot.length - sum(entry.length for entry in hidden)
        passages = speakers.total()
        return CorpusStats(
            passages=passages,
            mean_length=length / passages if passages else 0.0,
            speakers=[speaker for speaker, count in speakers.items() if speaker and count],
        )

    def nearest(self, query: EmbeddedQuery, *, limit: int) -> dict[UUID, float]:
        best = [
            each for part in self._parts for each in part.best(part.cosines(query), above=-2, limit=limit)
        ]
        return {passage_id: cosine for cosine, _, passage_id in sorted(best, reverse=True)[:limit]}

    def document_frequencies(self, terms: Collection[str]) -> dict[str, int]:
        frequencies: Counter[str] = Counter()
        for part in self._parts:
            frequencies.update({term: len(rows) for term, (rows, _) in part.postings.items()})
        return {term: frequencies[term] for term in terms if frequencies[term]}

    def keyword_search(self, keywords: Keywords, *, limit: int) -> list[UUID]:
        best = []
        for part in self._parts:
            # BM25 is under 1 here, so the passages that hold an identifier come first.
            keyword_scores = part.keyword_scores(keywords)
            best += part.best(keyword_scores.keywords + keyword_scores.identified, above=0, limit=limit)
        return [passage_id for *_, passage_id in sorted(best, reverse=True)[:limit]]

    def neighbours(self, passage_ids: Collection[UUID]) -> Mapping[UUID, Sequence[UUID]]:
        beside = defaultdict(list)
        found = [
            part.snapshot.entries[row] for part in self._parts for row in part.rows_of(passage_ids).tolist()
        ]
        for turn in (entry for entry in found if entry.session):
            for step in (-1, 1):
                near = [each for part in self._parts for each in part.beside(turn, step=step)]
                for *_, near_id in sorted(near, reverse=step < 0)[:REACH]:
                    beside[near_id].append(turn.passage_id)
        return dict(beside)

    def indexed_centroids(self, query: EmbeddedQuery, *, run: int, limit: int) -> dict[UUID, list[UUID]]:
        return {}

    def is_empty(self, query: EmbeddedQuery | None) -> bool:
        return not self.corpus_stats.passages

    def measure(
        self,
        passage_ids: Collection[UUID],
        *,
        query: EmbeddedQuery | None,
        in_context: EmbeddedQuery | None,
        keywords: Keywords,
    ) -> list[Measured]:
        measured = []
        for part in self._parts:
            rows = part.rows_of(passage_ids)
            cosines = (_cosines(part, rows, each) for each in (query, in_context))
            keyword_scores = (column[rows].tolist() for column in part.keyword_scores(keywords))
            entries = [part.snapshot.entries[row] for row in rows.tolist()]
            measured += [
                Measured._make(
                    (
                        *(it.passage_id, it.chunk_id, it.occurred_at, *found),
                        *(it.dedupe_key, it.speaker, it.role, it.position, it.length, it.stated),
                    )
                )
                for it, found in zip(entries, zip(*cosines, *keyword_scores, strict=True), strict=True)
            ]
        return measured


def _cosines(part: _ScopeView, rows: Rows, query: EmbeddedQuery | None) -> list[float | None]:
    if query is None:
        return [None] * len(rows)
    return [None if cosine == -np.inf else cosine for cosine in part.cosines(query)[rows].tolist()]
