"""Work out when an expiring passage falls due. This is the inverse of `feedback.expiry.unused`."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import DateTimeField, F, OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce, Greatest

from feedback.runs import BEGINNING, OVERLAP
from recall.models import STILL, ArchivePeriod, Chunk, Confirmation, Hit, Lesson, Passage, Receipt, Run
from recall.ranking.learning import FIRST_MONDAY, WEEK, faded, week_of
from tenants.policy import Policy


def with_last_use(passages: QuerySet[Passage]) -> QuerySet[Passage]:
    """Annotate each passage with what `due_at` needs."""
    mine = OuterRef("id")
    current = Chunk.objects.filter(passage=mine, version__valid_from__isnull=False, version__valid_until=None)
    cutoff = Subquery(Run.objects.filter(stage=Run.Stage.DONE).order_by("-number").values("cutoff")[:1])
    unscored = Hit.objects.filter(
        source_id=OuterRef("source"),
        chunk_id__in=Chunk.objects.filter(passage=OuterRef(mine)).values("id"),
        receipt__at__gt=Coalesce(cutoff - OVERLAP, Value(BEGINNING), output_field=DateTimeField()),
        receipt__learn=True,
        receipt__purpose=Receipt.Purpose.LIVE,
    )
    lesson = Lesson.in_force().filter(passage=mine)
    return passages.annotate(
        last_use=Greatest(
            _latest(current, "version__valid_from"),
            _latest(ArchivePeriod.objects.filter(passage=mine), "until"),
            _latest(Confirmation.objects.filter(source=OuterRef("source")), "at"),
            _latest(Lesson.objects.filter(passage=mine, until=STILL), "recalled_at__0"),
            _latest(unscored, "receipt__at"),
            F("scope__case__last_turn_at"),
        ),
        learned_score=Subquery(lesson.values("score")),
        learned_week=Subquery(lesson.values("week")),
    )


def due_at(passage: Any, *, policy: Policy, now: datetime) -> datetime:
    """Return the time from which an expiring passage will be archived. That is `now` if it is overdue."""
    due: datetime = max(now, passage.last_use + timedelta(days=policy.expiry_days))
    # A score fades once a week, and may spare the passage for some weeks more.
    while passage.learned_score is not None and policy.expiry_score > 0:
        weeks = week_of(due) - passage.learned_week
        score = faded(passage.learned_score, weeks=weeks, half_life_days=policy.usage_half_life_days)
        if score < policy.expiry_score:
            break
        due = FIRST_MONDAY + (week_of(due) + 1) * WEEK
    return due


def _latest(rows: QuerySet[Any], time: str) -> Subquery:
    return Subquery(rows.annotate(time=F(time)).order_by(F("time").desc(nulls_last=True)).values("time")[:1])
