"""The job queue.

django-q2 never renews a lease, so the `Job` table is the only queue, and django-q2's tasks merely take
the next job from it. A job works in slices, and any slice may be repeated after a crash.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string
from django_q.models import OrmQ
from django_q.tasks import async_task

from tenants.models import Job, Tenant
from tenants.roles import Actor

LEASE = timedelta(seconds=45)
"""A slice takes under 30 seconds. After this long, its worker is taken for dead."""
MOST_ATTEMPTS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Again:
    """A slice's answer when there is more to do. Waiting in this way does not count as a failed attempt."""

    after: timedelta = timedelta(0)
    error: str = ""
    """What it is waiting out."""


@dataclass(frozen=True)
class Stop:
    """A slice's answer when the job has failed, and another attempt would not help."""

    error: str


@dataclass(frozen=True, kw_only=True)
class JobKind:
    """What `settings.JOB_KINDS` points to."""

    run_slice: Callable[[Job], Again | Stop | None]
    """It may change the job's `params`, `progress` and `counts`, which are then saved."""
    give_up: Callable[[Job], None] = lambda job: None
    kept: bool = True
    """Whether the row stays once the job is done."""


def enqueue(
    *,
    actor: Actor,
    kind: str,
    params: dict[str, Any] | None = None,
    priority: Job.Priority = Job.Priority.BACKGROUND,
    after: timedelta = timedelta(0),
) -> Job:
    """The job commits with the caller's transaction."""
    job = Job.objects.create(
        tenant=actor.tenant,
        kind=kind,
        actor=actor.label,
        params=params or {},
        priority=priority,
        run_after=timezone.now() + after,
    )
    if not after:
        transaction.on_commit(wake_a_worker)
    return job


def hasten(waiting: QuerySet[Job]) -> None:
    if waiting.filter(status=Job.Status.QUEUED).update(run_after=timezone.now()):
        transaction.on_commit(wake_a_worker)


def wake_a_worker() -> None:
    """If this call is lost, the schedule that runs every minute finds the job."""
    if OrmQ.objects.filter(lock__lte=timezone.now()).count() < settings.Q_CLUSTER["workers"]:
        async_task("tenants.tasks.work")


def due_within(wait: timedelta) -> QuerySet[Job]:
    return Job.objects.filter(finished_at=None, run_after__lte=timezone.now() + wait)


def run_next(*, tenant: Tenant | None = None) -> bool:
    """Run one slice of the job whose turn it is. False when none is due."""
    job = _claim(tenant)
    if job is None:
        return False
    kind = cast("JobKind", import_string(settings.JOB_KINDS[job.kind]))
    # A worker that outlived its lease must not overwrite what the next one has saved.
    leased = Job.objects.filter(id=job.id, run_after=job.run_after, finished_at=None)
    if job.attempts > MOST_ATTEMPTS:
        kind.give_up(job)
        leased.update(status=Job.Status.FAILED, error=job.error or "worker_died", finished_at=timezone.now())
        return True
    try:
        answer = kind.run_slice(job)
    except Exception as error:
        logger.exception("Job %s failed on attempt %d", job, job.attempts)
        backoff = timedelta(seconds=2**job.attempts)
        leased.update(error=type(error).__name__, run_after=timezone.now() + backoff)
        return True
    saved = {
        "params": job.params,
        "counts": job.counts,
        "attempts": 0,
        "error": answer.error if answer else "",
    }
    if isinstance(answer, Again):
        leased.update(**saved, progress=job.progress, run_after=timezone.now() + answer.after)
    elif isinstance(answer, Stop):
        leased.update(**saved, status=Job.Status.FAILED, finished_at=timezone.now())
    elif kind.kept:
        leased.update(**saved, progress=1, status=Job.Status.DONE, finished_at=timezone.now())
    else:
        leased.delete()
    return True


@transaction.atomic
def _claim(tenant: Tenant | None) -> Job | None:
    """The most urgent job, of the tenant that has waited longest."""
    due = due_within(timedelta(0))
    job = (
        (due.filter(tenant=tenant) if tenant else due)
        .select_related("tenant")
        .select_for_update(of=["self"], skip_locked=True)
        .order_by("priority", F("tenant__served_at").asc(nulls_first=True), "id")
        .first()
    )
    if job is not None:
        now = timezone.now()
        job.status, job.run_after, job.attempts = Job.Status.RUNNING, now + LEASE, job.attempts + 1
        job.save(update_fields=["status", "run_after", "attempts"])
        transaction.on_commit(lambda: Tenant.objects.filter(id=job.tenant_id).update(served_at=now))
    return job
