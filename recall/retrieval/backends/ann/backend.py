"""The search backend for a recall that sees at least one large scope."""

import heapq
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Self
from uuid import UUID

from recall.ranking import learning
from recall.ranking.said import Said
from recall.request import Reach
from recall.retrieval.backends.ann import vectors
from recall.retrieval.backends.ann.keywords import (
    KeywordScore,
    TermCounts,
    best_of,
    count_terms,
    scores_of,
    shortlist,
)
from recall.retrieval.backends.ann.scopes import LargeScope
from recall.retrieval.backends.base import (
    CorpusStats,
    EmbeddedQuery,
    Keywords,
    Measured,
    MeasuredLesson,
    SearchBackend,
)
from recall.retrieval.backends.exact import ExactBackend
from recall.retrieval.backends.lessons import measure_lessons
from recall.retrieval.chunks import StoredChunk
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.person import PersonsPassages, PersonWanted
from recall.retrieval.sessions import Earlier


@dataclass(frozen=True)
class AnnBackend:
    """Searches large scopes through their approximate indexes, and leaves the others to `small`.

    `keyword_search` uses what `nearest` and `document_frequencies` found, so it must be called after them.
    `measure` then uses its scores again.
    """

    conditions: SearchConditions
    corpus_stats: CorpusStats
    large: Sequence[LargeScope]
    small: SearchBackend
    _near: set[UUID] = field(default_factory=set)
    _term_counts: dict[UUID, TermCounts] = field(default_factory=dict)
    _scores: dict[UUID, KeywordScore] = field(default_factory=dict)

    runs_sql = True

    @property
    def _exact(self) -> ExactBackend:
        return ExactBackend(self.conditions, self.corpus_stats)

    @property
    def _of_people(self) -> SearchBackend:
        """Return the backend for turns and facts. A large scope is usually the shared one, which has none."""
        is_personal = any(scope.id in self.conditions.personal_scope_ids for scope in self.large)
        return self._exact if is_personal or self.conditions.request.scope is Reach.TENANT else self.small

    def reading(self, tenant_id: UUID) -> AbstractContextManager[None]:
        return self._exact.reading(tenant_id)

    def begin(self) -> Self:
        return replace(self, small=self.small.begin(), _near=set(), _term_counts={}, _scores={})

    def nearest(self, query: EmbeddedQuery, *, limit: int) -> dict[UUID, float]:
        cosines = self.small.nearest(query, limit=limit)
        for scope in self.large:
            cosines |= vectors.nearest(scope, query, limit=limit)
        self._near.update(cosines)
        return dict(heapq.nlargest(limit, cosines.items(), key=lambda item: (item[1], item[0])))

    def document_frequencies(self, terms: Collection[str]) -> dict[str, int]:
        counts = Counter(self.small.document_frequencies(terms))
        for scope in self.large:
            self._term_counts[scope.id] = count_terms(scope, terms)
            counts.update(self._term_counts[scope.id].counts)
        return counts

    def keyword_search(self, keywords: Keywords, *, limit: int) -> list[UUID]:
        """Rank a shortlist by BM25. A passage with only common terms is on it if it is near in meaning."""
        if not keywords.terms:
            return []
        found = self._near.union(self.small.keyword_search(keywords, limit=limit))
        for scope in self.large:
            found.update(shortlist(scope, self._term_counts[scope.id], keywords, limit=limit))
        self._scores.update(scores_of(found, keywords))
        return best_of(self.conditions, self._scores, limit=limit)

    def neighbours(self, passage_ids: Collection[UUID]) -> Mapping[UUID, Sequence[UUID]]:
        return self._of_people.neighbours(passage_ids)

    def earlier_turns(self, *, embedder_id: str) -> Earlier:
        return self._of_people.earlier_turns(embedder_id=embedder_id)

    def persons_passages(self, wanted: PersonWanted) -> PersonsPassages:
        return self._of_people.persons_passages(wanted)

    def said(self, passage_ids: Collection[UUID], *, embedder_id: str, language: str) -> dict[UUID, Said]:
        return self._of_people.said(passage_ids, embedder_id=embedder_id, language=language)

    def measure(
        self,
        passage_ids: Collection[UUID],
        *,
        query: EmbeddedQuery | None,
        in_context: EmbeddedQuery | None,
        keywords: Keywords,
    ) -> list[Measured]:
        measured = self.small.measure(passage_ids, query=query, in_context=in_context, keywords=keywords)
        rest = set(passage_ids).difference(each.passage.passage_id for each in measured)
        scores = self._scores | scores_of(rest - self._scores.keys(), keywords)
        no_terms = replace(keywords, terms=())
        for each in self._exact.measure(rest, query=query, in_context=in_context, keywords=no_terms):
            measured.append(each._replace(**scores[each.passage.passage_id]._asdict()))
        return measured

    def lessons(
        self, passage_ids: Collection[UUID], *, run: int, query: EmbeddedQuery | None
    ) -> list[MeasuredLesson]:
        offered = {
            scope.id: vectors.nearest_centroids(scope, query, run=run, limit=learning.DRAWN_IN)
            for scope in self.large
            if query and scope.centroids_indexed
        }
        return measure_lessons(self.conditions, passage_ids, run=run, query=query, offered=offered)

    def cached_chunks(self, passage_ids: Collection[UUID]) -> dict[UUID, StoredChunk]:
        return self.small.cached_chunks(passage_ids)

    def is_empty(self, query: EmbeddedQuery | None) -> bool:
        """The passage count is only an estimate here, but a vector search finds a passage if any exists."""
        return query is not None or not self.corpus_stats.passages


def ann_backend(
    conditions: SearchConditions, large: Sequence[LargeScope], small: SearchBackend
) -> AnnBackend:
    """Return a backend whose statistics add the large scopes' estimates to the other scopes' counts."""
    parts = [small.corpus_stats, *(scope.corpus_stats for scope in large)]
    passages = sum(part.passages for part in parts)
    corpus_stats = CorpusStats(
        passages=passages,
        mean_length=sum(part.mean_length * part.passages for part in parts) / max(passages, 1),
        speakers=sorted({speaker for part in parts for speaker in part.speakers}),
    )
    return AnnBackend(conditions, corpus_stats, large, small)
