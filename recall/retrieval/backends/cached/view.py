"""One recall's view of one cached scope: what the recall may see of it, and how that scores."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from recall.embedders import Vectors
from recall.ranking import bm25
from recall.request import RecallRequest
from recall.retrieval.backends.base import EmbeddedQuery, Keywords
from recall.retrieval.backends.cached.snapshot import POSTING, Entry, ScopeSnapshot
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.sessions import REACH


class KeywordScores(NamedTuple):
    keywords: NDArray[np.float64]
    coverage: NDArray[np.float64]
    identified: NDArray[np.bool_]


class ScopeView:
    def __init__(self, snapshot: ScopeSnapshot, conditions: SearchConditions) -> None:
        self.snapshot, self.entries = snapshot, snapshot.entries
        self.visible = snapshot.live.copy()
        self.visible[snapshot.rows_of_sources(conditions.hidden_sources)] = False
        if conditions.is_narrowed:
            self.visible &= np.array(
                [_passes(entry, conditions.request) for entry in self.entries], dtype=bool
            )
        self._is_visible = self.visible.tobytes()  # One row is much quicker to look up in bytes.
        self._cosines: dict[bytes, Vectors] = {}
        self._keyword_scores: tuple[Keywords, KeywordScores] | None = None

    def rows_of(self, passage_ids: Collection[UUID]) -> list[int]:
        """Return the rows of the passages that are in this scope and may be seen."""
        return sorted([row for row in self.snapshot.rows_of(passage_ids) if self._is_visible[row]])

    def cosines(self, query: EmbeddedQuery) -> Vectors:
        if (key := query.vector.tobytes()) not in self._cosines:
            self._cosines[key] = np.where(self.visible, self.snapshot.cosines(query.rounded), -np.inf)
        return self._cosines[key]

    def postings(self, terms: Collection[str]) -> tuple[NDArray[np.intp], NDArray[np.void]]:
        """Return the terms' postings, after an array that gives each posting's place in `terms`."""
        packed = [self.snapshot.postings.get(term, b"") for term in terms]
        places = np.repeat(np.arange(len(packed)), [len(each) // POSTING.itemsize for each in packed])
        return places, np.frombuffer(b"".join(packed), dtype=POSTING)

    def document_frequencies(self, terms: Collection[str]) -> NDArray[np.intp]:
        places, postings = self.postings(terms)
        return np.bincount(places[self.visible[postings["row"]]], minlength=len(terms))

    def keyword_scores(self, keywords: Keywords) -> KeywordScores:
        if self._keyword_scores and self._keyword_scores[0] is keywords:
            return self._keyword_scores[1]
        places, postings = self.postings([each.term for each in keywords.terms])
        rows, counts, size = postings["row"], postings["count"], len(self.entries)
        weights = np.array([each.weight for each in keywords.terms])[places] * self.visible[rows]
        length_cost = bm25.LENGTH_WEIGHT / max(keywords.mean_length, 1.0)
        saturation = 1 - bm25.LENGTH_WEIGHT + length_cost * self.snapshot.lengths[rows]
        identified = np.zeros(size, bool)
        identified[rows[np.array([each.identifies for each in keywords.terms], dtype=bool)[places]]] = True
        scores = KeywordScores(
            np.bincount(rows, weights * counts / (counts + saturation), minlength=size).astype(np.float64),
            np.bincount(rows, weights, minlength=size).astype(np.float64),
            identified & self.visible,
        )
        self._keyword_scores = keywords, scores
        return scores

    def best(self, scores: NDArray[Any], *, above: float, limit: int) -> list[tuple[float, int, UUID]]:
        """Return the `limit` best rows that score over `above`, and any ties. They sort as in Postgres."""
        rows = np.flatnonzero(scores > above)
        if len(rows) > limit:
            rows = rows[scores[rows] >= np.partition(scores[rows], -limit)[-limit]]
        ids = [self.entries[row].placed.passage_id for row in rows.tolist()]
        return [(score, id.int, id) for score, id in zip(scores[rows].tolist(), ids, strict=True)]

    def beside(self, turn: Entry, *, step: int) -> Iterator[tuple[int, int, UUID]]:
        """Yield the nearest passages before a turn in its session, or after the turn if `step` is 1."""
        said = self.snapshot.of_session.get(turn.session, ()) if turn.session else ()
        position = turn.placed.position or 0
        if step > 0:
            places = range(bisect_left(said, (position + 1,)), len(said))
        else:
            places = range(bisect_left(said, (position,)) - 1, -1, -1)
        seen = (said[place] for place in places if self._is_visible[said[place][2]])
        for near, number, row in islice(seen, REACH):
            yield near, number, self.entries[row].placed.passage_id


def _passes(entry: Entry, request: RecallRequest) -> bool:
    occurred_at = entry.placed.occurred_at
    return (
        (not request.collections or entry.collection in request.collections)
        and (not request.kind or entry.kind == request.kind)
        and (not request.since or occurred_at >= request.since)
        and (not request.until or occurred_at < request.until)
    )
