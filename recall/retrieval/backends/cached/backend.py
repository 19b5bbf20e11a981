"""The search backend that works on cached scopes. It gives the same answers as `ExactBackend`."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Self
from uuid import UUID

import numpy as np

from recall.embedders import Vectors
from recall.ranking import learning
from recall.ranking.said import Said
from recall.retrieval.backends.base import CorpusStats, EmbeddedQuery, Keywords, Measured, MeasuredLesson
from recall.retrieval.backends.cached import person
from recall.retrieval.backends.cached.scopes import run_of, snapshots
from recall.retrieval.backends.cached.snapshot import Entry, dot
from recall.retrieval.backends.cached.view import ScopeView
from recall.retrieval.backends.lessons import measure_lessons
from recall.retrieval.chunks import StoredChunk
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.person import PersonsPassages, PersonWanted
from recall.retrieval.scopes import ResolvedScopes
from recall.retrieval.sessions import REACH, Earlier


def cached_backend(found: ResolvedScopes, *, embedder_id: str, language: str) -> "CachedBackend | None":
    """Return a backend on the cache, or None if only Postgres can do the search."""
    conditions, request = found.conditions, found.conditions.request
    if conditions.scope_ids and (request.filters or request.sees_past_or_archive):
        return None
    if (current := snapshots(found, embedder_id=embedder_id, language=language)) is None:
        return None
    views = {id: ScopeView(snapshot, conditions) for id, snapshot in current.items() if snapshot.entries}
    return CachedBackend(views, conditions, run=run_of(found))


class CachedBackend:
    """A `SearchBackend` that runs no SQL. It shows memory as it was when the backend was made."""

    runs_sql = False

    def __init__(self, views: Mapping[UUID, ScopeView], conditions: SearchConditions, *, run: int) -> None:
        self._views, self._conditions, self._run = list(views.values()), conditions, run
        self._personal = [views[id].snapshot for id in conditions.personal_scope_ids if id in views]

    def reading(self, tenant_id: UUID) -> AbstractContextManager[None]:
        return nullcontext()

    def begin(self) -> Self:
        return self

    @cached_property
    def corpus_stats(self) -> CorpusStats:
        passages = sum(int(np.count_nonzero(view.visible)) for view in self._views)
        length = sum(int(view.snapshot.lengths @ view.visible) for view in self._views)
        speakers = set().union(*(view.snapshot.speakers[view.visible].tolist() for view in self._views))
        return CorpusStats(
            passages=passages,
            mean_length=length / passages if passages else 0.0,
            speakers=sorted(speakers - {""}),
        )

    def nearest(self, query: EmbeddedQuery, *, limit: int) -> dict[UUID, float]:
        best = [
            each for view in self._views for each in view.best(view.cosines(query), above=-2, limit=limit)
        ]
        return {passage_id: cosine for cosine, _, passage_id in sorted(best, reverse=True)[:limit]}

    def document_frequencies(self, terms: Collection[str]) -> dict[str, int]:
        counts = sum((view.document_frequencies(terms) for view in self._views), np.zeros(len(terms), int))
        return {term: count for term, count in zip(terms, counts.tolist(), strict=True) if count}

    def keyword_search(self, keywords: Keywords, *, limit: int) -> list[UUID]:
        best = []
        for view in self._views:
            # BM25 is under 1 here, so the passages that hold an identifier come first.
            scores = view.keyword_scores(keywords)
            best += view.best(scores.keywords + scores.identified, above=0, limit=limit)
        return [passage_id for *_, passage_id in sorted(best, reverse=True)[:limit]]

    def neighbours(self, passage_ids: Collection[UUID]) -> Mapping[UUID, Sequence[UUID]]:
        beside = defaultdict(list)
        found = [view.entries[row] for view in self._views for row in view.rows_of(passage_ids)]
        chatting = [view for view in self._views if view.snapshot.of_session]
        for turn in (entry for entry in found if entry.session):
            for step in (-1, 1):
                near = [each for view in chatting for each in view.beside(turn, step=step)]
                for _, _, near_id in sorted(near, reverse=step < 0)[:REACH]:
                    beside[near_id].append(turn.placed.passage_id)
        return dict(beside)

    def earlier_turns(self, *, embedder_id: str) -> Earlier:
        return person.earlier_turns(self._personal, self._conditions)

    def persons_passages(self, wanted: PersonWanted) -> PersonsPassages:
        return person.persons_passages(self._personal, wanted)

    def lessons(
        self, passage_ids: Collection[UUID], *, run: int, query: EmbeddedQuery | None
    ) -> list[MeasuredLesson]:
        if run != self._run:  # A scoring run tries its own lessons before they are in force.
            return measure_lessons(self._conditions, passage_ids, run=run, query=query, offered={})
        drawn = self._drawn_in(query) if query else set()
        wanted, measured = drawn.union(passage_ids), []
        for view in self._views:
            snapshot, private = view.snapshot, view.snapshot.user_id is not None
            for row in snapshot.rows_of(wanted):
                if (entry := snapshot.entries[row]).lesson and snapshot.live[row]:
                    measured.append(_measure_lesson(entry, query, private=private, drawn=drawn))
        return sorted(measured, key=lambda each: each.passage_id.int)

    def _drawn_in(self, query: EmbeddedQuery) -> set[UUID]:
        """Return the passages whose past queries are the nearest to this one."""
        near = []
        for snapshot in (view.snapshot for view in self._views):
            if snapshot.centroids is not None:
                cosines = np.where(
                    snapshot.live[snapshot.taught], dot(snapshot.centroids, query.rounded), -np.inf
                )
                for place in np.argsort(-cosines, kind="stable")[: learning.DRAWN_IN].tolist():
                    passage_id = snapshot.entries[snapshot.taught[place]].placed.passage_id
                    near.append((-float(cosines[place]), passage_id.int, passage_id))
        return {passage_id for far, _, passage_id in sorted(near)[: learning.DRAWN_IN] if far < np.inf}

    def said(self, passage_ids: Collection[UUID], *, embedder_id: str, language: str) -> dict[UUID, Said]:
        return {
            view.entries[row].placed.passage_id: view.snapshot.said(row)
            for view in self._views
            for row in view.rows_of(passage_ids)
        }

    def cached_chunks(self, passage_ids: Collection[UUID]) -> dict[UUID, StoredChunk]:
        entries = [view.entries[row] for view in self._views for row in view.rows_of(passage_ids)]
        return {it.placed.chunk_id: it.chunk for it in entries if it.chunk and self._names_its_turn(it)}

    def _names_its_turn(self, entry: Entry) -> bool:
        """Check the external id that a fact gives for its turn. It can change while the fact does not."""
        if not (entry.noticed_in and entry.chunk):
            return True
        turns = (
            view.entries[row].chunk
            for view in self._views
            for row in view.snapshot.rows_of_sources([entry.noticed_in])
            if view.snapshot.live[row]
        )
        named = entry.chunk.version.labels["noticed_in"]["external_id"]
        return (turn := next(turns, None)) is not None and turn.version.labels["external_id"] == named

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
        measured: list[Measured] = []
        for view in self._views:
            rows = view.rows_of(passage_ids)
            cosines = (_cosines(view, rows, each) for each in (query, in_context))
            keyword_scores = (column[rows].tolist() for column in view.keyword_scores(keywords))
            measured += map(Measured, [view.entries[row].placed for row in rows], *cosines, *keyword_scores)
        return measured


def _cosines(view: ScopeView, rows: Sequence[int], query: EmbeddedQuery | None) -> list[float | None]:
    if query is None:
        return [None] * len(rows)
    return [None if cosine == -np.inf else cosine for cosine in view.cosines(query)[rows].tolist()]


def _measure_lesson(
    entry: Entry, query: EmbeddedQuery | None, *, private: bool, drawn: Collection[UUID]
) -> MeasuredLesson:
    lesson, passage_id = entry.lesson, entry.placed.passage_id
    assert lesson

    def cosines(vectors: Vectors | None) -> list[float]:
        return [] if query is None or vectors is None else list((vectors @ query.rounded).tolist())

    others = [] if lesson.window is None or lesson.shifted is None else cosines(entry.vectors)
    return MeasuredLesson(
        passage_id,
        max(cosines(lesson.shifted), default=None),
        max((cosine for window, cosine in enumerate(others) if window != lesson.window), default=None),
        cosines(lesson.cues) if passage_id in drawn else None,
        max(cosines(lesson.query_centroid), default=None),
        lesson.weight,
        private,
        lesson.capped_score,
        lesson.week,
        lesson.recalled_at,
    )
