"""Queue, merge, run and retry the jobs that index pending versions."""

import logging
import random
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from recall.embedders import EmbedderError, EmbedderUnavailable, get_embedder
from recall.indexing import pipeline
from recall.indexing.chunks import work_in
from recall.indexing.serving import lock_sources
from recall.models import Source, Version
from recall.models.sources import latest_versions
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.jobs import Again
from recalld_core.models import Job
from tenants.roles import Actor, Permission

# A person or a chat sends at most this much at a time. Anything larger is bulk, and has a lower priority.
PROMPT_VERSIONS, PROMPT_CHARS = 20, 30_000
JOB_CHARS = 50_000
"""Bulk work is split into jobs of this size, so that one worker can store while another embeds."""

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 15.0
# The first timeout is short, so that a lost reply holds a worker briefly. Later ones allow for a slow server.
REPLY_SECONDS = (5.0, 10.0, 20.0)

logger = logging.getLogger(__name__)


def queue_indexing(versions: Sequence[Version], *, actor: Actor) -> None:
    priority = _priority(versions)
    for share in _shares(versions):
        jobs.enqueue(actor=actor, kind="index", params=_params(share), priority=priority)


def queue_standby(versions: Sequence[Version], *, actor: Actor, after: timedelta) -> Job:
    """Queue a delayed job for versions that the caller is about to index itself, in case the caller dies."""
    params, priority = _params(versions), _priority(versions)
    return jobs.enqueue(actor=actor, kind="index", params=params, priority=priority, after=after)


def retry_failed(*, actor: Actor) -> int:
    """Queue again the sources whose text the embedder refused, and return how many there are."""
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        refused = latest_versions().filter(status=Version.Status.FAILED, chunk_count__gt=0)
        refused = refused.exclude(source__state__in=Source.OUT_OF_USE)
        locked = lock_sources(list(refused.values_list("source_id", flat=True)))
        ids = list(refused.filter(source_id__in=locked).values_list("id", flat=True))
        Version.objects.filter(id__in=ids).update(status=Version.Status.PENDING, error="")
        versions = list(Version.objects.filter(id__in=ids).only("length"))
        queue_indexing(versions, actor=actor)
    return len(versions)


def run_slice(job: Job) -> Again | None:
    if (room := _room_in(job)) > 0:
        _merge_waiting_into(job, room=room)
    versions = _versions(job)
    progress = pipeline.index_slice(
        tenant_id=job.tenant_id, version_ids=versions, seconds=seconds_to_wait(job)
    )
    job.progress = 1 - progress.pending / len(versions)
    return pause_after(job, progress.obstacle, advanced=progress.advanced) if progress.pending else None


def give_up(job: Job) -> None:
    """Handle a job that keeps crashing.

    Split it in two until the version at fault is alone, and fail that.
    """
    with in_tenant(job.tenant_id):
        pending = Version.objects.filter(id__in=_versions(job), status=Version.Status.PENDING)
        ids = list(pending.values_list("id", flat=True))
        if len(ids) > 1:
            for half in (ids[::2], ids[1::2]):
                params = {"versions": list(map(str, half))}  # A job without "chars" is never merged again.
                jobs.enqueue(
                    actor=Actor.system(job.tenant), kind="index", params=params, priority=Job.Priority.BULK
                )
            return
    cause = (
        f"Indexing failed {job.attempts - 1} times; the worker's log has the cause. Send it again to retry."
    )
    pipeline.mark_failed(tenant_id=job.tenant_id, version_ids=ids, cause=cause)


def seconds_to_wait(job: Job) -> float:
    return REPLY_SECONDS[min(int(job.params.get("setbacks", 0)), len(REPLY_SECONDS) - 1)]


def pause_after(job: Job, obstacle: EmbedderError | None, *, advanced: bool) -> Again:
    """Return when to run the job again.

    The pause doubles with each fruitless slice, and obeys `Retry-After`.
    """
    setbacks = job.params["setbacks"] = 0 if advanced else job.params.get("setbacks", 0) + 1
    if obstacle is None:
        return Again()
    if setbacks.bit_count() == 1:  # The warning is logged after 1, 2, 4, 8... setbacks.
        logger.warning("Job %s is waiting. %s", job, obstacle)
    backoff = min(FIRST_PAUSE_SECONDS * 2 ** min(setbacks, 10), LONGEST_PAUSE_SECONDS) * random.uniform(
        0.5, 1
    )
    asked = obstacle.retry_after if isinstance(obstacle, EmbedderUnavailable) else None
    return Again(timedelta(seconds=max(backoff, asked or 0)), error=str(obstacle))


def _priority(versions: Sequence[Version]) -> Job.Priority:
    prompt = len(versions) <= PROMPT_VERSIONS and sum(version.length for version in versions) <= PROMPT_CHARS
    return Job.Priority.PROMPT if prompt else Job.Priority.BULK


def _shares(versions: Sequence[Version]) -> Iterator[Sequence[Version]]:
    start = chars = 0
    for end, version in enumerate(versions, start=1):
        chars += work_in(version.length)
        if chars >= JOB_CHARS or end == len(versions):
            yield versions[start:end]
            start, chars = end, 0


def _params(versions: Sequence[Version]) -> dict[str, object]:
    chars = sum(work_in(version.length) for version in versions)
    return {"versions": [str(version.id) for version in versions], "chars": chars}


def _versions(job: Job) -> Collection[UUID]:
    return [UUID(version_id) for version_id in job.params["versions"]]


def _room_in(job: Job) -> int:
    """Return how many more characters the job could index in one slice."""
    if job.attempts > 1 or "chars" not in job.params:
        return 0
    try:
        return int(get_embedder(job.tenant.embedder).round_chars - job.params["chars"])
    except EmbedderError:
        return JOB_CHARS - int(job.params["chars"])


@transaction.atomic
def _merge_waiting_into(job: Job, *, room: int) -> None:
    """Merge waiting jobs into this job.

    An outage leaves a job for every write, which singly would take hours.
    """
    unleased = Job.objects.filter(
        # A queued job that is not yet due stands by for a write which is being indexed inline.
        Q(run_after__lte=timezone.now()) | Q(status=Job.Status.RUNNING),
        tenant_id=job.tenant_id,
        kind=job.kind,
        priority=job.priority,
        attempts=0,
        finished_at=None,
        params__chars__lte=room,
    )
    params, merged = dict(job.params), []
    # Reading a job locks it, so this estimates how many will fit. A backlog's jobs are of similar size.
    most = 1 + room // max(1, params["chars"])
    for other in unleased.order_by("id").select_for_update(skip_locked=True)[:most]:
        if (room := room - other.params["chars"]) < 0:
            break
        params |= {name: params[name] + other.params[name] for name in ("versions", "chars")}
        merged.append(other.id)
    if merged and Job.objects.filter(id=job.id, run_after=job.run_after).update(params=params):
        Job.objects.filter(id__in=merged).delete()
        job.params = params
