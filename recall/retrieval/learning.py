"""Read what a scoring run has learned from feedback that bears on one query."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self
from uuid import UUID

from recall.models import Run
from recall.ranking import learning
from recall.ranking.learning import Taught, learned_cosines
from recall.retrieval.backends.base import EmbeddedQuery, SearchBackend
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.scopes import RunInForce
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
    def of(cls, run: Run | RunInForce, policy: Policy) -> Self:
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
        measured = backend.lessons(passage_ids, run=self.number, query=query)
        all_visible = not (conditions.is_narrowed or conditions.some_expired)
        cosines = learned_cosines(
            {
                each.passage_id: Taught(
                    shifted=each.shifted
                    if each.other_window is None
                    else max(each.shifted, each.other_window),
                    query_centroid=each.query_centroid or 0.0,
                    cues=each.cues or (),
                    weight=each.weight,
                    private=each.private,
                    eligible=all_visible or each.passage_id in passage_ids,
                )
                for each in measured
                if each.shifted is not None
            }
        )
        week, recent = learning.week_of(self.cutoff), self.cutoff - timedelta(days=self.policy.recency_days)
        often = self.policy.often_recalled
        return {
            each.passage_id: Learned(
                cosine=cosines.get(each.passage_id),
                usage=self._usage(each.capped_score, week - each.week),
                recalled_often=0 < often <= len(each.recalled_at) and each.recalled_at[often - 1] >= recent,
            )
            for each in measured
        }

    def _usage(self, capped_score: float, age: int) -> float:
        policy = self.policy
        capped_score = learning.faded(capped_score, weeks=age, half_life_days=policy.usage_half_life_days)
        return learning.multiplier(capped_score, boost=policy.usage_boost, sink=policy.usage_sink)
