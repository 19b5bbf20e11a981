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
    Copy,
    Entry,
    PackedPostings,
    Rows,
    keys_of,
    read_postings,
)
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.sessions import REACH
from recalld_core.db.isolation import in_tenant

MOST_SCOPES = 64


def cached_backend(
    eligible: SearchConditions, *, embedder_id: str, terms: Collection[str]
) -> "CachedBackend | None":
    """Return a backend on the cache, or None if only Postgres can do this search, as with a filter or
    `as_of`.
    """
    if (
        eligible.needs_versions
        or not 0 < len(eligible.scope_ids) <= MOST_SCOPES
        or len(terms) > bm25.MOST_TERMS
    ):
        return None
    copies = scope_cache.copies(eligible, embedder_id=embedder_id)
    if copies is None:
        return None
    parts = {
        id: _Part(copy, hidden_sources=eligible.hidden_sources) for id, copy in copies.items() if copy.entries
    }
    for scope_id, term, postings in read_postings(eligible, terms):
        if scope_id in parts:
            parts[scope_id].add_postings(term, postings)
    return CachedBackend(list(parts.values()))


class _Worded(NamedTuple):
    keywords: NDArray[np.float64]
    coverage: NDArray[np.float64]
    identified: NDArray[np.bool_]


class _Part:
    """One recall's view of one cached scope, with the scores that it has computed so far."""

    def __init__(self, copy: Copy, *, hidden_sources: Collection[UUID]) -> None:
        self.copy = copy
        self.hidden = copy.of_sources(hidden_sources) if hidden_sources else np.zeros(len(copy.entries), bool)
        self.postings: dict[str, tuple[Rows, PackedPostings]] = {}
        self._cosines: dict[bytes, Vectors] = {}
        self._worded: tuple[Keywords, _Worded] | None = None

    def add_postings(self, term: str, postings: PackedPostings) -> None:
        rows, here = self.copy.rows_of(postings["key"])
        seen = ~self.hidden[rows]
        self.postings[term] = rows[seen], postings[here][seen]

    def rows_of(self, passage_ids: Collection[UUID]) -> Rows:
        rows, _ = self.copy.rows_of(keys_of(passage_ids))
        return rows[~self.hidden[rows]]

    def cosines(self, query: EmbeddedQuery) -> Vectors:
        if (key := query.vector.tobytes()) not in self._cosines:
            # The query is rounded to half precision, as it would be in Postgres.
            self._cosines[key] = self.copy.cosines(query.vector.astype(np.float16).astype(np.float32))
            self._cosines[key][self.hidden] = -np.inf
        return self._cosines[key]

    def worded(self, keywords: Keywords) -> _Worded:
        if self._worded and self._worded[0] is keywords:
            return self._worded[1]
        size = len(self.copy.entries)
        worded = _Worded(np.zeros(size), np.zeros(size), np.zeros(size, bool))
        length_cost = bm25.LENGTH_WEIGHT / max(keywords.mean_length, 1.0)
        for each in keywords.terms:
            if each.term in self.postings:
                rows, postings = self.postings[each.term]
                saturation = 1 - bm25.LENGTH_WEIGHT + length_cost * postings["length"]
                worded.keywords[rows] += each.weight * postings["count"] / (postings["count"] + saturation)
                worded.coverage[rows] += each.weight
                worded.identified[rows] |= each.identifies
        self._worded = keywords, worded
        return worded

    def best(self, scores: NDArray[Any], *, above: float, limit: int) -> list[tuple[float, bytes, UUID]]:
        """Return the `limit` best rows that score over `above`, and any ties, as tuples that sort as in
        Postgres.
        """
        rows = np.flatnonzero(scores > above)
        if len(rows) > limit:
            rows = rows[scores[rows] >= np.partition(scores[rows], -limit)[-limit]]
        ids = [self.copy.entries[row].passage_id for row in rows.tolist()]
        return list(zip(scores[rows].tolist(), self.copy.keys[rows].tolist(), ids, strict=True))

    def beside(self, turn: Entry, *, step: int) -> Iterator[tuple[int, bytes, UUID]]:
        """Yield the nearest passages before a turn in its session, or after the turn if `step` is 1."""
        said = self.copy.sessions.get(turn.session, []) if turn.session else []
        if step > 0:
            places = range(bisect_left(said, (turn.position + 1,)), len(said))
        else:
            places = range(bisect_left(said, (turn.position,)) - 1, -1, -1)
        seen = (said[place] for place in places if not self.hidden[said[place][2]])
        for position, key, row in islice(seen, REACH):
            yield position, key, self.copy.entries[row].passage_id


class CachedBackend:
    """A `SearchBackend` that runs no SQL.

    It shows memory as it was in the transaction that made the backend.
    """

    def __init__(self, parts: Sequence[_Part]) -> None:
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
            hidden = [part.copy.entries[row] for row in np.flatnonzero(part.hidden).tolist()]
            speakers.update(part.copy.speakers)
            speakers.subtract(entry.speaker for entry in hidden)
            length += part.copy.length - sum(entry.length for entry in hidden)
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
            worded = part.worded(keywords)
            best += part.best(worded.keywords + worded.identified, above=0, limit=limit)
        return [passage_id for *_, passage_id in sorted(best, reverse=True)[:limit]]

    def neighbours(self, passage_ids: Collection[UUID]) -> Mapping[UUID, Sequence[UUID]]:
        beside = defaultdict(list)
        found = [part.copy.entries[row] for part in self._parts for row in part.rows_of(passage_ids).tolist()]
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
            worded = (column[rows].tolist() for column in part.worded(keywords))
            entries = [part.copy.entries[row] for row in rows.tolist()]
            measured += [
                Measured._make(
                    (
                        *(it.passage_id, it.chunk_id, it.occurred_at, *found),
                        *(it.dedupe_key, it.speaker, it.role, it.position, it.length, it.stated),
                    )
                )
                for it, found in zip(entries, zip(*cosines, *worded, strict=True), strict=True)
            ]
        return measured


def _cosines(part: _Part, rows: Rows, query: EmbeddedQuery | None) -> list[float | None]:
    if query is None:
        return [None] * len(rows)
    return [None if cosine == -np.inf else cosine for cosine in part.cosines(query)[rows].tolist()]
