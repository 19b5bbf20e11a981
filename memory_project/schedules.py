"""The schedules that every installation has, and the code that stores them in django-q2's table."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import connection, transaction
from django.utils import timezone
from django_q.models import OrmQ, Schedule

NIGHT_HOUR = 3
INSTALL_LOCK = 0x7363_6865_6475  # "schedu"
RETIRED_TASKS = ("tenants.jobs.wake_a_worker", "tenants.tasks.work")
"""Release 1.0.0 stored schedules and queued tasks that name these functions, which no longer exist."""


@dataclass(frozen=True)
class Routine:
    name: str
    task: str
    every: str
    first_in_days: int = 0
    """With 0 the first run is at once. Otherwise the first run is at night, this many days from now."""


ROUTINES = (
    Routine("Drop old jobs and idempotency keys", "tenants.tasks.tidy", Schedule.DAILY),
    Routine("Score feedback", "feedback.tasks.score_every_tenant", Schedule.WEEKLY, first_in_days=7),
    Routine(
        "Archive what nobody uses", "feedback.tasks.expire_for_every_tenant", Schedule.DAILY, first_in_days=1
    ),
    Routine("Fetch feeds that are due", "integrations.tasks.fetch_due_feeds", Schedule.MINUTES),
    Routine("Drop old deliveries", "integrations.tasks.tidy", Schedule.DAILY, first_in_days=1),
    Routine("Seal receipts", "audit.tasks.seal_receipts", Schedule.MINUTES),
    Routine(
        "Delete receipts past their retention", "audit.tasks.expire_receipts", Schedule.DAILY, first_in_days=1
    ),
    Routine("Open coherence reviews", "audit.tasks.open_reviews", Schedule.MONTHLY, first_in_days=30),
)


@transaction.atomic
def install() -> None:
    """Add the missing schedules and delete the retired ones. A time that an administrator set is kept."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [INSTALL_LOCK])  # No constraint stops duplicates.
    Schedule.objects.filter(func__in=RETIRED_TASKS).delete()
    for queued in OrmQ.objects.all():
        if queued.task.get("func") in RETIRED_TASKS:
            queued.delete()
    for routine in ROUTINES:
        if not Schedule.objects.filter(func=routine.task).exists():
            Schedule.objects.create(
                name=routine.name,
                func=routine.task,
                schedule_type=routine.every,
                minutes=1,
                next_run=_first_time(routine),
            )


def _first_time(routine: Routine) -> datetime:
    if not routine.first_in_days:
        return timezone.now()
    day = timezone.now() + timedelta(days=routine.first_in_days)
    return day.replace(hour=NIGHT_HOUR, minute=0, second=0, microsecond=0)
