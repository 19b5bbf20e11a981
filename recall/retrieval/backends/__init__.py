"""The three ways to search (exact, cached and approximate), and the choice between them."""

from collections.abc import Collection
from uuid import UUID

from recall.retrieval.backends.ann.backend import ann_backend
from recall.retrieval.backends.ann.scopes import large_scopes
from recall.retrieval.backends.base import SearchBackend
from recall.retrieval.backends.cached.backend import cached_backend
from recall.retrieval.backends.exact import ExactBackend, read_corpus_stats
from recall.retrieval.conditions import SearchConditions


def choose_backend(
    conditions: SearchConditions,
    *,
    large_scope_ids: Collection[UUID],
    embedder_id: str,
    terms: Collection[str],
) -> SearchBackend:
    """Return the fastest backend that can serve a recall. Call it in the snapshot that found the scopes."""
    if large_scope_ids and (large := large_scopes(conditions, large_scope_ids, embedder_id=embedder_id)):
        return ann_backend(conditions, large)
    cached = cached_backend(conditions, embedder_id=embedder_id, terms=terms)
    return cached or ExactBackend(conditions, read_corpus_stats(conditions))
