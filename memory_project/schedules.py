"""What django-q2 starts by the clock."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import connection, transaction
from django.utils import timezone
from django_q.models import Schedule

NIGHT_HOUR = 3
INSTALL_LOCK = 0x7363_6865_6475  # "schedu"


@dataclass(frozen=True)
class Routine:
    name: str
    task: str
    every: str
    first_in_days: int = 0
    """Unless it starts at once, it runs at night."""


ROUTINES = (
    Routine("Take jobs that are due", "recalld_core.jobs.wake_a_worker", Schedule.MINUTES),
    Routine("Drop old jobs and idempotency keys", "tenants.tasks.tidy", Schedule.DAILY),
    Routine("Score feedback", "feedback.tasks.score_every_tenant", Schedule.WEEKLY, first_in_days=7),
    Routine(
        "Archive what nobody uses", "feedback.tasks.expire_for_every_tenant", Schedule.DAILY, first_in_days=1
    ),
    Routine("Seal receipts", "audit.tasks.seal_receipts", Schedule.MINUTES),
    Routine(
        "Delete receipts past their retention", "audit.tasks.expire_receipts", Schedule.DAILY, first_in_days=1
    ),
    Routine("Open coherence reviews", "audit.tasks.open_reviews", Schedule.MONTHLY, first_in_days=30),
)


@transaction.atomic
def install() -> None:
    """Add the schedules that are missing. One that an administrator has moved stays where it is."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [INSTALL_LOCK])  # names are not unique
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
