"""Read what a scoring run has learned from feedback that bears on one query."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple, Self
from uuid import UUID

from recall.models import Run
from recall.ranking import learning
from recall.ranking.learning import DRAWN_IN, Taught, learned_cosines
from recall.retrieval.backends.base import EmbeddedQuery, SearchBackend
from recall.retrieval.conditions import SearchConditions
from recalld_core.db.sql import Bindings
from tenants.policy import Policy


class Learned(NamedTuple):
    cosine: float | None = None
    """This replaces the passage's own cosine with the query, unless it is None."""
    usage: float = 1.0
    recalled_often: bool = False


@dataclass(frozen=True, kw_only=True)
class Lessons:
    """Gives access to what one scoring run learned about passages."""

    run_id: UUID
    number: int
    cutoff: datetime
    policy: Policy

    @classmethod
    def of(cls, run: Run, policy: Policy) -> Self:
        return cls(run_id=run.id, number=run.number, cutoff=run.cutoff, policy=policy)

    def about(
        self,
        conditions: SearchConditions,
        passage_ids: Collection[UUID],
        *,
        query: EmbeddedQuery | None,
        backend: SearchBackend,
    ) -> dict[UUID, Learned]:
        """Return what was learned about these passages, and about those with similar past queries.

        The recall may not be allowed to see the latter, so the caller must check them.
        """
        bind, policy = Bindings(), self.policy
        number, embedder = bind(self.number), f"{bind(query.embedder_id if query else None)}::text"
        of_run = f"lesson.tenant_id = %(tenant)s AND lesson.since <= {number} AND lesson.until > {number}"
        recent = bind(self.cutoff - timedelta(days=policy.recency_days))
        rows = bind.fetch(f"""
            WITH query AS MATERIALIZED (SELECT {bind(query.halves if query else None)}::halfvec AS vector),
            nearest AS MATERIALIZED (
                SELECT lesson.passage_id, lesson.query_centroid <#> (SELECT vector FROM query) AS distance
                FROM ({self._with_centroids(conditions, query, backend, bind)}) lesson
                WHERE {of_run} AND lesson.embedder = {embedder}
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
                LIMIT {DRAWN_IN}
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
                CASE WHEN lesson.shifted IS NOT NULL THEN (
                    SELECT scope.user_id IS NOT NULL
                    FROM recall_scope scope
                    WHERE scope.tenant_id = %(tenant)s AND scope.id = lesson.scope_id
                ) END,
                lesson.capped_score,
                {bind(learning.week_of(self.cutoff))}::int - lesson.week,
                coalesce(lesson.recalled_at[{bind(policy.often_recalled)}::int] >= {recent}, false)
            FROM query, wanted, LATERAL (
                -- From the newest back, so that the earlier runs' rows are never read.
                SELECT * FROM recall_lesson lesson
                WHERE {of_run} AND lesson.passage_id = wanted.id
                ORDER BY lesson.since DESC
                LIMIT 1
            ) lesson
        """)
        all_visible = not (conditions.is_narrowed or conditions.some_expired)
        cosines = learned_cosines(
            {
                passage_id: Taught(
                    shifted=shifted if other_window is None else max(shifted, other_window),
                    query_centroid=query_centroid or 0.0,
                    cues=cues or (),
                    weight=weight,
                    private=private,
                    eligible=all_visible or passage_id in passage_ids,
                )
                for passage_id, shifted, other_window, cues, query_centroid, weight, private, *_ in rows
                if shifted is not None
            }
        )
        return {
            passage_id: Learned(
                cosine=cosines.get(passage_id), usage=self._usage(capped_score, age), recalled_often=often
            )
            for passage_id, *_, capped_score, age, often in rows
        }

    def _with_centroids(
        self,
        conditions: SearchConditions,
        query: EmbeddedQuery | None,
        backend: SearchBackend,
        bind: Bindings,
    ) -> str:
        """Return SQL for the lessons to compare: all of a scope's, or those that its index finds."""
        lessons = "SELECT * FROM recall_lesson WHERE tenant_id = %(tenant)s"
        offered = backend.indexed_centroids(query, run=self.number, limit=DRAWN_IN) if query else {}
        scanned = [scope_id for scope_id in conditions.scope_ids if scope_id not in offered]
        sql = f"{lessons} AND query_centroid IS NOT NULL AND scope_id = ANY({bind.ids(scanned)})"
        if offered:
            sql += f" UNION ALL {lessons} AND passage_id = ANY({bind.ids(chain(*offered.values()))})"
        return sql

    def _usage(self, capped_score: float, age: int) -> float:
        policy = self.policy
        capped_score = learning.faded(capped_score, weeks=age, half_life_days=policy.usage_half_life_days)
        return learning.multiplier(capped_score, boost=policy.usage_boost, sink=policy.usage_sink)
