"""Report how the background work is going. The figures come from the database, so they cover every worker."""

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
    """Counts of the unfinished and the recently failed jobs of one kind."""

    kind: str
    queued: int
    running: int
    held_up: int
    """The queued or running jobs whose last slice met an error, such as an embedder's outage."""
    failed: int
    """The jobs that failed within the last day."""
    longest_wait: timedelta


def backlogs() -> list[Backlog]:
    """Return a backlog for each kind of job that has unfinished or recently failed jobs."""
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
    """Return how late the most overdue schedule is.

    Much more than half a minute means that no worker is running.
    """
    return _since(Schedule.objects.exclude(repeats=0).aggregate(due=Min("next_run"))["due"])


def database_bytes() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        return int(cursor.fetchone()[0])


def _since(moment: datetime | None) -> timedelta:
    return max(timezone.now() - moment, timedelta(0)) if moment else timedelta(0)
