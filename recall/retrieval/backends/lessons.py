"""Measure a scoring run's lessons against a query, in Postgres."""

from collections.abc import Collection, Mapping
from itertools import chain
from uuid import UUID

from recall.ranking import learning
from recall.retrieval.backends.base import EmbeddedQuery, MeasuredLesson
from recall.retrieval.conditions import SearchConditions
from recalld_core.db.sql import Bindings


def measure_lessons(
    conditions: SearchConditions,
    passage_ids: Collection[UUID],
    *,
    run: int,
    query: EmbeddedQuery | None,
    offered: Mapping[UUID, Collection[UUID]],
) -> list[MeasuredLesson]:
    """`offered` has the passages with the nearest query centroids, for each scope that indexes them."""
    bind = Bindings()
    number, embedder = bind(run), f"{bind(query.embedder_id if query else None)}::text"
    rows = bind.fetch(f"""
        WITH query AS MATERIALIZED (SELECT {bind(query.halves if query else None)}::halfvec AS vector),
        nearest AS MATERIALIZED (
            SELECT lesson.passage_id, lesson.query_centroid <#> (SELECT vector FROM query) AS distance
            FROM ({_with_centroids(conditions, offered, bind)}) lesson
            WHERE {_of_run(number)} AND lesson.embedder = {embedder}
            ORDER BY distance, lesson.passage_id
        ),
        drawn AS MATERIALIZED (
            -- A passage keeps its lesson when it is replaced, and must not take a live one's place.
            SELECT passage_id
            FROM nearest
            WHERE (
                SELECT passage.live OR {bind(conditions.request.include_archived)}
                FROM recall_passage passage
                WHERE passage.tenant_id = %(tenant)s AND passage.id = nearest.passage_id
            )
            LIMIT {learning.DRAWN_IN}
        ),
        -- Citus loses a list of column names that follows a CTE's name.
        wanted AS (SELECT unnest({bind.ids(passage_ids)}) AS id UNION SELECT passage_id FROM drawn)
        SELECT
            lesson.passage_id,
            CASE WHEN lesson.embedder = {embedder} THEN -(lesson.shifted <#> query.vector) END,
            CASE WHEN lesson.embedder = {embedder} AND lesson.window IS NOT NULL THEN (
                SELECT -min(other.embedding <#> query.vector)
                FROM recall_vector other
                WHERE other.tenant_id = %(tenant)s AND other.passage_id = lesson.passage_id
                    AND other.embedder = {embedder} AND other.window <> lesson.window
            ) END,
            CASE WHEN lesson.passage_id IN (SELECT passage_id FROM drawn) THEN ARRAY(
                SELECT -(cue <#> query.vector) FROM unnest(lesson.cues) cue
            ) END,
            CASE WHEN lesson.embedder = {embedder} THEN -(lesson.query_centroid <#> query.vector) END,
            lesson.weight,
            lesson.shifted IS NOT NULL AND (
                SELECT scope.user_id IS NOT NULL
                FROM recall_scope scope
                WHERE scope.tenant_id = %(tenant)s AND scope.id = lesson.scope_id
            ),
            lesson.capped_score,
            lesson.week,
            lesson.recalled_at
        FROM query, wanted, {lesson_of("wanted.id", run=number)}
    """)
    return list(map(MeasuredLesson._make, rows))


def lesson_of(passage_id: str, *, run: str) -> str:
    """Return a FROM item, `lesson`. It reads from the newest back, so earlier runs' rows are never read."""
    return f"""LATERAL (
        SELECT * FROM recall_lesson lesson
        WHERE {_of_run(run)} AND lesson.passage_id = {passage_id}
        ORDER BY lesson.since DESC
        LIMIT 1
    ) lesson"""


def _of_run(number: str) -> str:
    return f"lesson.tenant_id = %(tenant)s AND lesson.since <= {number} AND lesson.until > {number}"


def _with_centroids(
    conditions: SearchConditions, offered: Mapping[UUID, Collection[UUID]], bind: Bindings
) -> str:
    """Return SQL for the lessons to compare: all of a scope's, or those that its index finds."""
    lessons = "SELECT * FROM recall_lesson WHERE tenant_id = %(tenant)s"
    scanned = [scope_id for scope_id in conditions.scope_ids if scope_id not in offered]
    sql = f"{lessons} AND query_centroid IS NOT NULL AND scope_id = ANY({bind.ids(scanned)})"
    if offered:
        sql += f" UNION ALL {lessons} AND passage_id = ANY({bind.ids(chain(*offered.values()))})"
    return sql
