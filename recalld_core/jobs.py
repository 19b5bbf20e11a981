"""The job queue.

django-q2 never renews a lease, so the `Job` table is the only queue, and django-q2's tasks merely take
the next job from it. A job works in slices, and any slice may be repeated after a crash.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

from django.conf import settings
from django.db import InterfaceError, OperationalError, connections, transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string
from django_q.models import OrmQ
from django_q.tasks import async_task

from recalld_core.db.isolation import unit_of_work
from recalld_core.errors import TENANT_REMOVED
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor

LEASE = timedelta(seconds=8)
"""A worker that has not renewed its job's lease for this long is taken for dead."""
RENEW_SECONDS = 2.0
LONGEST_SLICE = timedelta(hours=6)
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
    hung_after: timedelta = timedelta(minutes=2)
    """A slice that takes this long ends its worker. At most `LONGEST_SLICE`."""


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
    """If this call is lost, `recalld worker` sees within a second that the job is due."""
    if OrmQ.objects.filter(lock__lte=timezone.now()).count() < settings.Q_CLUSTER["workers"]:
        # The task holds each slice to its own kind's limit, so django-q2's is put beyond them all.
        async_task("tenants.tasks.work", timeout=int(2 * LONGEST_SLICE.total_seconds()))


def due_within(wait: timedelta) -> QuerySet[Job]:
    return Job.objects.filter(finished_at=None, run_after__lte=timezone.now() + wait)


def run_next(*, tenant: Tenant | None = None) -> bool:
    """Run one slice of the job whose turn it is. False when none is due."""
    job = claim(tenant=tenant)
    if job is not None:
        run_claimed(job)
    return job is not None


def kind_of(job: Job) -> JobKind:
    return cast("JobKind", import_string(settings.JOB_KINDS[job.kind]))


def run_claimed(job: Job) -> None:
    try:
        with unit_of_work({job.tenant_id: job.tenant.clearings}):
            _run_slice(job)
    except TENANT_REMOVED:
        # The job goes with the tenant's memory. If the removal fails, it runs again when its lease ends.
        _leased(job).update(attempts=job.attempts - 1)


def _run_slice(job: Job) -> None:
    kind = kind_of(job)
    if job.attempts > MOST_ATTEMPTS:
        with _renewing(job):
            kind.give_up(job)
        error = job.error or "worker_died"
        _leased(job).update(status=Job.Status.FAILED, error=error, finished_at=timezone.now())
        return
    try:
        with _renewing(job):
            answer = kind.run_slice(job)
    except TENANT_REMOVED:
        raise
    except Exception as error:
        logger.exception("Job %s failed on attempt %d", job, job.attempts)
        backoff = timedelta(seconds=2**job.attempts)
        _leased(job).update(error=type(error).__name__, run_after=timezone.now() + backoff)
        return
    leased = _leased(job)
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


def _leased(job: Job) -> QuerySet[Job]:
    """A worker that lost its lease must not overwrite what the next one has saved."""
    return Job.objects.filter(id=job.id, run_after=job.run_after, finished_at=None)


@contextmanager
def _renewing(job: Job) -> Iterator[None]:
    """Keep the lease for the block. A thread does it, since a slice may be one long statement."""
    over = threading.Event()

    def renew() -> None:
        while not over.wait(RENEW_SECONDS):
            until = timezone.now() + LEASE
            try:
                if _leased(job).update(run_after=until):
                    job.run_after = until
            except (InterfaceError, OperationalError):
                connections.close_all()
        connections.close_all()

    thread = threading.Thread(target=renew, name="lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@transaction.atomic
def claim(*, tenant: Tenant | None = None) -> Job | None:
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
