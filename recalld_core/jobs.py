"""The job queue: the kinds of job, adding a job to the `Job` table, and running the next job.

A job works in short slices. Any slice may be repeated after a crash, so a slice must be safe to run twice.
Each app registers its kinds of job in its `tasks` module, which is imported when Django starts.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import InterfaceError, OperationalError, connections, models, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from recalld_core.actor import ActorLike
from recalld_core.db.isolation import unit_of_work
from recalld_core.errors import TENANT_REMOVED
from recalld_core.models import Job

LEASE = timedelta(seconds=8)
"""A job is handed to another process once its own process has not renewed the lease for this long."""
RENEW_SECONDS = 2.0
LONGEST_SLICE = timedelta(hours=6)
"""The time limit for a kind of job that must do all its work in one transaction."""
MAX_ATTEMPTS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Again:
    """A slice returns this when the job has more to do. It does not count as a failed attempt."""

    after: timedelta = timedelta(0)
    error: str = ""
    """The error that the job is waiting to see cleared, such as an embedder's outage."""


@dataclass(frozen=True)
class Stop:
    """A slice returns this when the job has failed and another attempt would not help."""

    error: str


@dataclass(frozen=True, kw_only=True)
class JobKind:
    """How the jobs of one kind are run. Pass it to `register`."""

    name: str
    run_slice: Callable[[Job], Again | Stop | None]
    """Does the next piece of work, and returns None when the job is done.

    Its changes to the job's `params`, `progress` and `counts` are saved afterwards.
    """
    give_up: Callable[[Job], None] = lambda job: None
    """Cleans up after the job's last attempt has failed."""
    request: Callable[..., Job] | None = None
    """Queues a job for `POST /v1/jobs`, given `actor` and the options. None keeps the kind out of the API."""
    after_reembedding: bool = False
    """Whether a job of this kind is queued when a tenant has moved to another embedder."""
    kept: bool = True
    """Whether the job's row stays in the table once the job is done."""
    hung_after: timedelta = timedelta(minutes=2)
    """A slice that takes this long is taken to have hung, and its process is ended."""


KINDS: dict[str, JobKind] = {}
"""Every registered kind of job, by name."""


def register(*kinds: JobKind) -> None:
    for kind in kinds:
        if KINDS.setdefault(kind.name, kind) is not kind:
            raise ValueError(f"Two kinds of job are named {kind.name}.")


def enqueue(
    *,
    actor: ActorLike,
    kind: str,
    params: dict[str, Any] | None = None,
    priority: Job.Priority = Job.Priority.BACKGROUND,
    after: timedelta = timedelta(0),
) -> Job:
    """Add a job to the queue. The job commits or rolls back with the caller's transaction."""
    return Job.objects.create(
        tenant=actor.tenant,
        kind=kind,
        actor=actor.label,
        params=params or {},
        priority=priority,
        run_after=timezone.now() + after,
    )


def hasten(waiting: QuerySet[Job]) -> None:
    """Make these jobs due now, unless they have already started."""
    waiting.filter(status=Job.Status.QUEUED).update(run_after=timezone.now())


def due() -> QuerySet[Job]:
    """Return the jobs that can run now, including those whose lease has run out."""
    return Job.objects.filter(finished_at=None, run_after__lte=timezone.now())


def run_next(*, tenant: models.Model | None = None) -> bool:
    """Run one slice of the next job, and return False if no job was due."""
    job = claim(tenant=tenant)
    if job is not None:
        run_claimed(job)
    return job is not None


@transaction.atomic
def claim(*, tenant: models.Model | None = None) -> Job | None:
    """Lease the most urgent job that is due. Among equals, the tenant that has waited longest goes first."""
    job = (
        (due().filter(tenant_id=tenant.pk) if tenant else due())
        .select_related("tenant")
        .select_for_update(of=["self"], skip_locked=True)
        .order_by("priority", F("tenant__served_at").asc(nulls_first=True), "id")
        .first()
    )
    if job is not None:
        now = timezone.now()
        job.status, job.run_after, job.attempts = Job.Status.RUNNING, now + LEASE, job.attempts + 1
        job.save(update_fields=["status", "run_after", "attempts"])
        served = type(job.tenant).objects.filter(id=job.tenant_id)
        transaction.on_commit(lambda: served.update(served_at=now))
    return job


def run_claimed(job: Job) -> None:
    """Run one slice of a job that `claim` returned, and save the outcome."""
    try:
        with unit_of_work({job.tenant_id: job.tenant.clearings}):
            _run_slice(job)
    except TENANT_REMOVED:
        # The removal deletes the job. If the removal fails, the job runs again when its lease ends.
        _leased(job).update(attempts=job.attempts - 1)


def _run_slice(job: Job) -> None:
    kind = KINDS[job.kind]
    if job.attempts > MAX_ATTEMPTS:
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
    """Select the job only while this process holds its lease, so as not to overwrite another's progress."""
    return Job.objects.filter(id=job.id, run_after=job.run_after, finished_at=None)


@contextmanager
def _renewing(job: Job) -> Iterator[None]:
    """Renew the job's lease during the block. A thread does this, since a slice may be one long statement."""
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
