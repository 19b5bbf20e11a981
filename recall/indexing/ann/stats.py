"""Find the scopes that are large, and count their passages and terms."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from recall.indexing.ann.owner import IN_SCOPE, IndexedScope, giving_way, run
from tenants.models import Tenant

COMMON_FROM = 500
"""The document frequency is stored for terms in this many passages. Rarer terms are counted at query time."""
MAX_SPEAKERS = 100
SAMPLE = 1_000
MAX_DRIFT = 0.1
COUNT_LASTS = timedelta(days=1)
"""Counts are redone after this long, because a change of language changes the terms but not the size."""


def known_large_scopes() -> set[IndexedScope]:
    rows = run("SELECT tenant_id, scope_id, embedder FROM recall_largescopestats")
    return {
        IndexedScope(tenant_id=tenant, scope_id=scope, embedder=embedder) for tenant, scope, embedder in rows
    }


def large_sizes(
    tenant_ids: Collection[UUID], *, already: Collection[IndexedScope]
) -> dict[IndexedScope, int]:
    """Return the number of live vectors in each large scope.

    A scope that is already large stays large down to half the threshold, so that it does not flip back and
    forth.
    """
    least = settings.LARGE_SCOPE_VECTORS
    embedders = dict(Tenant.objects.filter(id__in=tenant_ids).values_list("id", "embedder"))
    rows = run(
        """SELECT tenant_id, scope_id, embedder, count(*)
           FROM recall_vector
           WHERE tenant_id = ANY(%(tenants)s::uuid[]) AND live
           GROUP BY tenant_id, scope_id, embedder
           HAVING count(*) >= %(half)s""",
        tenants=list(embedders),
        half=least // 2,
    )
    sizes = {
        IndexedScope(tenant_id=tenant, scope_id=scope, embedder=embedder): vectors
        for tenant, scope, embedder, vectors in rows
        if embedder == embedders[tenant]
    }
    return {scope: vectors for scope, vectors in sizes.items() if vectors >= least or scope in already}


def forget(scope: IndexedScope) -> None:
    with giving_way():
        for table in ("recall_largescopestats", "recall_commonterm", "recall_label"):
            scope.run(f"DELETE FROM {table} WHERE {IN_SCOPE}")


def count_if_due(scope: IndexedScope, *, vectors: int) -> None:
    if scope.run(
        f"""SELECT 1 FROM recall_largescopestats
            WHERE {IN_SCOPE} AND counted_at > %(since)s
                AND greatest(written, abs(vectors - %(vectors)s)) <= {MAX_DRIFT} * vectors""",
        since=timezone.now() - COUNT_LASTS,
        vectors=vectors,
    ):
        return
    with giving_way():
        _count_passages(scope, vectors=vectors)
        _count_terms(scope)


def _count_passages(scope: IndexedScope, *, vectors: int) -> None:
    by_speaker = scope.run(f"""
        SELECT speaker <> '', count(*), sum(length), max(id::text) FILTER (WHERE speaker <> '')
        FROM recall_passage
        WHERE {IN_SCOPE} AND live
        GROUP BY speaker
        ORDER BY count(*) DESC
    """)
    [(dimensions, mean_cosine)] = scope.run(f"""
        SELECT vector_dims(avg(embedding)), l2_norm(avg(embedding)) ^ 2
        FROM (
            SELECT embedding FROM recall_vector
            WHERE {IN_SCOPE} AND embedder = %(embedder)s AND live AND random() < {SAMPLE / vectors}
        ) sample
    """)
    scope.run(
        """INSERT INTO recall_largescopestats (
               tenant_id, scope_id, embedder, dimensions, counted_at, vectors, passages, length, spoken,
               mean_cosine, written, labelled_until, labelled, vectors_indexed, centroids_indexed
           ) VALUES (
               %(tenant)s, %(scope)s, %(embedder)s, %(dimensions)s, %(now)s, %(vectors)s, %(passages)s,
               %(length)s, %(spoken)s::uuid[], %(mean_cosine)s, 0, %(long_ago)s, false, false, false
           )
           ON CONFLICT (tenant_id, scope_id) DO UPDATE SET
               counted_at = excluded.counted_at, vectors = excluded.vectors, passages = excluded.passages,
               length = excluded.length, spoken = excluded.spoken, mean_cosine = excluded.mean_cosine,
               written = 0""",
        dimensions=dimensions,
        mean_cosine=mean_cosine,
        now=timezone.now(),
        vectors=vectors,
        passages=max(1, sum(count for _, count, _, _ in by_speaker)),
        length=sum(length for _, _, length, _ in by_speaker),
        spoken=[passage_id for named, _, _, passage_id in by_speaker if named][:MAX_SPEAKERS],
        long_ago=datetime(1, 1, 2, tzinfo=UTC),
    )


def _count_terms(scope: IndexedScope) -> None:
    scope.run(f"DELETE FROM recall_commonterm WHERE {IN_SCOPE}")
    scope.run(f"""
        INSERT INTO recall_commonterm (tenant_id, scope_id, term, document_frequency, witness_id)
        SELECT tenant_id, scope_id, term, count(*), (
            SELECT passage_id FROM recall_posting WHERE {IN_SCOPE} AND term = posting.term LIMIT 1
        )
        FROM recall_posting posting
        WHERE {IN_SCOPE} AND live
        GROUP BY tenant_id, scope_id, term
        HAVING count(*) >= {COMMON_FROM}
    """)
