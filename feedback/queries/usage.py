"""How passages have been received, as the run in force has it. Call these inside `in_tenant`."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.utils import timezone

from recall.models import Lesson
from recall.ranking.learning import faded, week_of
from tenants.policy import Policy


@dataclass(frozen=True, kw_only=True)
class Usage:
    count: int = 0
    """Recalls that returned the passage and went well."""
    bad_count: int = 0
    score: float = 0.0
    last_recalled_at: datetime | None = None


def usage_of(passage_ids: Collection[UUID], *, policy: Policy) -> dict[UUID, Usage]:
    this_week = week_of(timezone.now())
    lessons = Lesson.in_force().filter(passage_id__in=passage_ids)
    rows = lessons.values_list("passage_id", "count", "bad_count", "score", "week", "recalled_at")
    return dict.fromkeys(passage_ids, Usage()) | {
        passage_id: Usage(
            count=count,
            bad_count=bad_count,
            score=faded(score, weeks=this_week - week, half_life_days=policy.usage_half_life_days),
            last_recalled_at=max(recalled_at, default=None),
        )
        for passage_id, count, bad_count, score, week, recalled_at in rows
    }
