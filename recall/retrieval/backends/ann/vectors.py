"""Search a large scope by meaning: find the nearest quantized vectors, then compute their true cosines."""

import math
from uuid import UUID

from django.db import connection

from recall.indexing.ann.indexes import CENTROIDS, VECTORS, Target, lists_for, sketch
from recall.retrieval.backends import exact as exact
from recall.retrieval.backends.ann.scopes import FEW, Labelled, LargeScope
from recall.retrieval.backends.base import EmbeddedQuery
from recalld_core.db.isolation import current_tenant
from recalld_core.db.sql import Bindings

# These values were chosen with benchmarks/large.
MIN_DEPTH = 3
"""At least this many vectors are compared exactly for each passage that is wanted."""
MAX_MEAN_COSINE = 0.75
BREADTH = 300
"""This is the smallest `ef_search` that is used for HNSW. The largest is 1,000."""
PROBES_A_ROOT = 8
"""IVFFlat reads this many times the square root of its number of lists: half of 256, a quarter of 1,024."""
MAX_TRIED = 10_000
"""If too few of this many nearest rows pass the filter, the scope is searched exactly."""


def nearest(scope: LargeScope, query: EmbeddedQuery, *, limit: int) -> dict[UUID, float]:
    """Return the nearest passages with their cosines, in no order. There are usually more than `limit`."""
    depth = _depth(scope, limit=limit, windows=scope.vectors / scope.passages)
    if scope.labelled:
        return _listed(scope, scope.labelled, query, depth=depth)
    if scope.vectors_indexed:
        bind = Bindings()
        admitted = scope.admits("near.passage_id", bind)
        rows = _walk(VECTORS, scope, query, admitted=admitted, depth=depth, bind=bind)
        # A passage's best window comes last, so it is the one that is kept.
        cosines = dict(sorted(rows, key=lambda row: row[1]))
        if len(rows) == depth and len(cosines) >= limit // MIN_DEPTH:
            return cosines
    return exact.nearest(scope.conditions, query, limit=max(limit, FEW))


def nearest_centroids(scope: LargeScope, query: EmbeddedQuery, *, run: int, limit: int) -> list[UUID]:
    """Return the passages whose query centroids in that scoring run may be the nearest to the query."""
    bind = Bindings()
    number = bind(run)
    admitted = f"""near.since <= {number} AND near.until > {number} AND (
        SELECT live FROM recall_passage WHERE tenant_id = %(tenant)s AND id = near.passage_id
    )"""
    rows = _walk(CENTROIDS, scope, query, admitted=admitted, depth=_depth(scope, limit=limit), bind=bind)
    return [passage_id for passage_id, _ in rows]


def _depth(scope: LargeScope, *, limit: int, windows: float = 1) -> int:
    """Return how many rows to read.

    More are needed when all vectors are alike, since sketches then tell less.
    """
    return round(limit * max(MIN_DEPTH, windows) / (1 - min(scope.mean_cosine, MAX_MEAN_COSINE)))


def _listed(scope: LargeScope, labelled: Labelled, query: EmbeddedQuery, *, depth: int) -> dict[UUID, float]:
    """Return the nearest of the labelled passages. A passage with several labels in the cover counts once."""
    bind = Bindings()
    asked = sketch(f"{bind(query.halves)}::halfvec", dimensions=scope.dimensions)
    rows = bind.fetch(f"""
        SELECT near.passage_id, {query.cosine_of("near.passage_id", bind)}
        FROM (
            SELECT passage_id
            FROM (
                SELECT DISTINCT ON (distance, passage_id) passage_id, coalesce(sketch, (
                    SELECT {sketch("embedding", dimensions=scope.dimensions)} FROM recall_vector
                    WHERE tenant_id = %(tenant)s AND passage_id = listed.passage_id
                        AND embedder = {bind(query.embedder_id)}
                    ORDER BY embedding <#> {bind(query.halves)}::halfvec LIMIT 1
                )) <~> (SELECT {asked}) AS distance
                FROM ({labelled.labels(bind)}) listed
                ORDER BY distance, passage_id
                OFFSET 0
            ) ordered
            WHERE {scope.admits("ordered.passage_id", bind)}
            LIMIT {bind(None if labelled.size < FEW else depth)}
        ) near
    """)
    return {passage_id: cosine for passage_id, cosine in rows if cosine is not None}


def _walk(
    target: Target, scope: LargeScope, query: EmbeddedQuery, *, admitted: str, depth: int, bind: Bindings
) -> list[tuple[UUID, float]]:
    vector = f"{bind(query.halves)}::halfvec"
    stored, asked = (sketch(each, dimensions=scope.dimensions) for each in (target.column, vector))
    rows = target.rows(tenant_id=current_tenant(), scope_id=scope.id, embedder=scope.embedder)
    with connection.cursor() as cursor:
        # With no sorting allowed, only the index can give this order, whatever the statistics say.
        cursor.execute(f"""
            SET LOCAL enable_sort = off;
            SET LOCAL hnsw.ef_search = {min(max(BREADTH, depth), 1000)};
            SET LOCAL hnsw.iterative_scan = relaxed_order;
            SET LOCAL hnsw.max_scan_tuples = {5 * MAX_TRIED};
            SET LOCAL hnsw.scan_mem_multiplier = 8;
            SET LOCAL ivfflat.iterative_scan = relaxed_order;
            SET LOCAL ivfflat.probes = {math.ceil(PROBES_A_ROOT * math.sqrt(lists_for(scope.vectors)))}
        """)
        found = bind.fetch(f"""
            SELECT near.passage_id, -(near.{target.column} <#> {vector})
            FROM (
                SELECT * FROM {target.table}
                WHERE {rows.replace("%", "%%")}
                ORDER BY {stored} <~> (SELECT {asked})
                LIMIT {MAX_TRIED}
            ) near
            WHERE {admitted}
            LIMIT {bind(depth)}
        """)
        cursor.execute("SET LOCAL enable_sort = on")
    return found
