"""The searches of a recall that sees a large scope. Its small scopes are still searched exactly."""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from uuid import UUID

from recall.retrieval.backends.ann import keywords, vectors
from recall.retrieval.backends.ann.scopes import LargeScope
from recall.retrieval.backends.base import CorpusStats, EmbeddedQuery, Keywords
from recall.retrieval.backends.exact import ExactBackend, read_corpus_stats
from recall.retrieval.conditions import SearchConditions


@dataclass(frozen=True)
class AnnBackend(ExactBackend):
    """It serves one recall, whose searches come in the order of the methods here."""

    large: Sequence[LargeScope]
    _near: set[UUID] = field(default_factory=set)
    _holdings: dict[UUID, keywords.Holdings] = field(default_factory=dict)

    def nearest(self, probe: EmbeddedQuery, *, limit: int) -> dict[UUID, float]:
        cosines = self._small.nearest(probe, limit=limit) if self._small else {}
        for scope in self.large:
            cosines |= vectors.nearest(scope, probe, limit=limit)
        self._near.update(cosines)
        return dict(heapq.nlargest(limit, cosines.items(), key=lambda item: (item[1], item[0])))

    def document_frequencies(self, terms: Collection[str]) -> dict[str, int]:
        counts = Counter(self._small.document_frequencies(terms) if self._small else {})
        for scope in self.large:
            self._holdings[scope.id] = keywords.holdings(scope, terms)
            counts.update(self._holdings[scope.id].counts)
        return counts

    def keyword_search(self, keywords: Keywords, *, limit: int) -> list[UUID]:
        """A passage that holds only common terms has its chance if it is near in meaning."""
        if not keywords.terms:
            return []
        shortlist = self._near.union(self._small.keyword_search(keywords, limit=limit) if self._small else ())
        for scope in self.large:
            shortlist.update(keywords.shortlist(scope, self._holdings[scope.id], keywords, limit=limit))
        return keywords.best_of(self.eligible, shortlist, keywords, limit=limit)

    @property
    def _small(self) -> ExactBackend | None:
        small = _without(self.large, self.eligible)
        return ExactBackend(small) if small.scope_ids else None


def corpus_stats_with(large: Sequence[LargeScope], eligible: SearchConditions) -> CorpusStats:
    if not large:
        return read_corpus_stats(eligible)
    small = _without(large, eligible)
    parts = [
        *(scope.corpus_stats for scope in large),
        *([read_corpus_stats(small)] if small.scope_ids else []),
    ]
    passages = sum(part.passages for part in parts)
    return CorpusStats(
        passages=passages,
        mean_length=sum(part.mean_length * part.passages for part in parts) / max(passages, 1),
        speakers=sorted({speaker for part in parts for speaker in part.speakers}),
    )


def _without(large: Sequence[LargeScope], eligible: SearchConditions) -> SearchConditions:
    return replace(eligible, scope_ids=sorted(set(eligible.scope_ids) - {scope.id for scope in large}))
