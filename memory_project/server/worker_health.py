"""How the background work is going. It is read from the database, so it is true of every worker at once."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import Count, Min, Q
from django.utils import timezone
from django_q.models import Schedule

from recalld_core.models import Job

FAILURES_COUNT_FOR = timedelta(days=1)


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """The jobs of one kind."""

    kind: str
    queued: int
    running: int
    held_up: int
    """Of those two, the ones whose last slice met an error, such as an embedder's outage."""
    failed: int
    """Within the last day."""
    longest_wait: timedelta


def backlogs() -> list[Backlog]:
    """For each kind that has any."""
    now, unfinished = timezone.now(), Q(finished_at=None)
    failed = Q(status=Job.Status.FAILED, finished_at__gt=now - FAILURES_COUNT_FOR)
    rows = Job.objects.filter(unfinished | failed).values("kind").order_by("kind")
    counted = rows.annotate(
        queued=Count("id", filter=Q(status=Job.Status.QUEUED)),
        running=Count("id", filter=Q(status=Job.Status.RUNNING)),
        held_up=Count("id", filter=unfinished & ~Q(error="")),
        failed=Count("id", filter=failed),
        due=Min("run_after", filter=unfinished),
    )
    found: list[dict[str, Any]] = [dict(row) for row in counted]
    return [Backlog(longest_wait=_since(row.pop("due")), **row) for row in found]


def schedule_delay() -> timedelta:
    """A worker starts what is due within half a minute. Much more means that none is running."""
    return _since(Schedule.objects.exclude(repeats=0).aggregate(due=Min("next_run"))["due"])


def database_bytes() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        return int(cursor.fetchone()[0])


def _since(moment: datetime | None) -> timedelta:
    return max(timezone.now() - moment, timedelta(0)) if moment else timedelta(0)
