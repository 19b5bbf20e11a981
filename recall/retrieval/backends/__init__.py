"""The three ways to search (exact, cached and approximate), and the choice between them."""

from recall.retrieval.backends.ann.backend import ann_backend
from recall.retrieval.backends.ann.scopes import large_scopes
from recall.retrieval.backends.base import SearchBackend
from recall.retrieval.backends.cached.backend import cached_backend
from recall.retrieval.backends.exact import ExactBackend, read_corpus_stats
from recall.retrieval.scopes import ResolvedScopes


def choose_backend(found: ResolvedScopes, *, embedder_id: str, language: str) -> SearchBackend:
    """Return the fastest backend that can serve a recall."""
    large = []
    if found.large_scope_ids:
        large = large_scopes(found.conditions, found.large_scope_ids, embedder_id=embedder_id)
    rest = found.without({scope.id for scope in large}) if large else found
    small = cached_backend(rest, embedder_id=embedder_id, language=language) or ExactBackend(
        rest.conditions, read_corpus_stats(rest.conditions)
    )
    return ann_backend(found.conditions, large, small) if large else small
