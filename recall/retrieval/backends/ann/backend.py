"""The search backend for a recall that sees at least one large scope."""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self
from uuid import UUID

from recall.retrieval.backends import exact
from recall.retrieval.backends.ann import vectors
from recall.retrieval.backends.ann.keywords import TermCounts, best_of, count_terms, shortlist
from recall.retrieval.backends.ann.scopes import LargeScope
from recall.retrieval.backends.base import CorpusStats, EmbeddedQuery, Keywords
from recall.retrieval.conditions import SearchConditions


@dataclass(frozen=True)
class AnnBackend(exact.ExactBackend):
    """Searches large scopes through their approximate indexes, and the other scopes exactly.

    `keyword_search` uses what `nearest` and `document_frequencies` found, so it must be called after them.
    """

    large: Sequence[LargeScope]
    _near: set[UUID] = field(default_factory=set)
    _term_counts: dict[UUID, TermCounts] = field(default_factory=dict)

    def begin(self) -> Self:
        return replace(self, _near=set(), _term_counts={})

    def nearest(self, query: EmbeddedQuery, *, limit: int) -> dict[UUID, float]:
        small = _without(self.large, self.conditions)
        cosines = exact.nearest(small, query, limit=limit) if small.scope_ids else {}
        for scope in self.large:
            cosines |= vectors.nearest(scope, query, limit=limit)
        self._near.update(cosines)
        return dict(heapq.nlargest(limit, cosines.items(), key=lambda item: (item[1], item[0])))

    def document_frequencies(self, terms: Collection[str]) -> dict[str, int]:
        small = _without(self.large, self.conditions)
        counts = Counter(exact.document_frequencies(small, terms) if small.scope_ids else {})
        for scope in self.large:
            self._term_counts[scope.id] = count_terms(scope, terms)
            counts.update(self._term_counts[scope.id].counts)
        return counts

    def keyword_search(self, keywords: Keywords, *, limit: int) -> list[UUID]:
        """Rank a shortlist by BM25. A passage with only common terms is on it if it is near in meaning."""
        if not keywords.terms:
            return []
        small = _without(self.large, self.conditions)
        found = self._near.union(
            exact.keyword_search(small, keywords, limit=limit) if small.scope_ids else ()
        )
        for scope in self.large:
            found.update(shortlist(scope, self._term_counts[scope.id], keywords, limit=limit))
        return best_of(self.conditions, found, keywords, limit=limit)

    def indexed_centroids(self, query: EmbeddedQuery, *, run: int, limit: int) -> dict[UUID, list[UUID]]:
        return {
            scope.id: vectors.nearest_centroids(scope, query, run=run, limit=limit)
            for scope in self.large
            if scope.centroids_indexed
        }

    def is_empty(self, query: EmbeddedQuery | None) -> bool:
        """The passage count is only an estimate here, but a vector search finds a passage if any exists."""
        return query is not None or not self.corpus_stats.passages


def ann_backend(conditions: SearchConditions, large: Sequence[LargeScope]) -> AnnBackend:
    """Return a backend whose statistics add the large scopes' estimates to the other scopes' counts."""
    small = _without(large, conditions)
    parts = [scope.corpus_stats for scope in large]
    if small.scope_ids:
        parts.append(exact.read_corpus_stats(small))
    passages = sum(part.passages for part in parts)
    corpus_stats = CorpusStats(
        passages=passages,
        mean_length=sum(part.mean_length * part.passages for part in parts) / max(passages, 1),
        speakers=sorted({speaker for part in parts for speaker in part.speakers}),
    )
    return AnnBackend(conditions, corpus_stats, large)


def _without(large: Sequence[LargeScope], conditions: SearchConditions) -> SearchConditions:
    return replace(conditions, scope_ids=sorted(set(conditions.scope_ids) - {scope.id for scope in large}))
