"""List and describe knowledge gaps, the questions that memory fails to answer. Call these in `in_tenant`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Count, F, Min, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from feedback.models import Gap, GapQuery
from recall.models import Passage
from tenants.roles import Actor, Permission

QUERIES_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class GapReport:
    id: UUID
    count: int
    unanswered: int
    """This many of the gap's recalls found nothing. The others got bad feedback."""
    users: int
    queries: list[str]
    """These are the gap's earliest few queries, without repeats."""
    first_at: datetime
    last_at: datetime
    closed_at: datetime | None
    archived_match: Passage | None
    archived_similarity: float | None


def list_gaps(*, actor: Actor, closed: bool = False) -> QuerySet[Gap]:
    """Return the open or the closed gaps, the most asked first."""
    actor.require(Permission.READ_LEARNING)
    return Gap.objects.filter(closed_at__isnull=not closed).order_by("-count", "id")


def describe(gaps: Iterable[Gap]) -> list[GapReport]:
    gaps = list(gaps)
    members = GapQuery.objects.filter(gap__in=gaps)
    totals = members.values("gap_id").annotate(
        unanswered=Count("at", filter=~Q(receipt__empty_reason="") | Q(only_echoes=True)),
        users=Count("receipt__user", distinct=True),
        first_at=Min("at"),
    )
    by_gap = {row["gap_id"]: row for row in totals}
    place = Window(RowNumber(), partition_by=F("gap_id"), order_by=["at", "receipt_id"])
    earliest = members.annotate(place=place).filter(place__lte=QUERIES_SHOWN).order_by("place")
    queries = defaultdict(list)
    for gap_id, query in earliest.values_list("gap_id", "receipt__query"):
        queries[gap_id].append(query)
    matches = Passage.objects.filter(live=False).in_bulk({gap.archived_match_id for gap in gaps} - {None})
    return [
        GapReport(
            id=gap.id,
            count=gap.count,
            unanswered=by_gap[gap.id]["unanswered"],
            users=by_gap[gap.id]["users"],
            queries=list(dict.fromkeys(queries[gap.id])),
            first_at=by_gap[gap.id]["first_at"],
            last_at=gap.last_at,
            closed_at=gap.closed_at,
            archived_match=matches.get(gap.archived_match_id),
            archived_similarity=gap.archived_similarity if gap.archived_match_id in matches else None,
        )
        for gap in gaps
    ]
