"""Try a failed job again. A failed move of embedder is resumed by `recall.indexing.failed_moves`."""

from uuid import UUID

from distil.queue import KIND as DISTIL
from feedback.jobs import get_job, list_jobs, requestable_kinds
from recall.models import Source, Version
from recall.models.sources import latest_versions
from recall.sources.lifecycle import restore
from recall.sources.write import Written
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor

_REQUESTED = ("scoring", "expiry", "review", DISTIL)
_REQUEUED = ("keywords", "relearn", "seal", "retention", "mend_turns", "notice_facts", "drop_vectors")
_NOTHING_TO_RETRY = "That job has nothing left to try again."


def can_queue_again(job: Job, *, tenant: Tenant) -> bool:
    """Return whether the job failed, and a new job of its kind would do its work."""
    if job.status != Job.Status.FAILED or job.params.get("retried"):
        return False
    return job.kind in (*_REQUESTED, *_REQUEUED) and (job.kind != DISTIL or bool(tenant.policy.chat_model))


def can_index_again(job: Job, latest: Version) -> bool:
    """Return whether the job failed on this version alone, and the source has not been mended since."""
    return (
        job.status == Job.Status.FAILED
        and job.params.get("versions") == [str(latest.id)]
        and latest.status == Version.Status.FAILED
        and latest.source.state not in Source.OUT_OF_USE
    )


def retry_job(*, actor: Actor, job_id: UUID) -> Job | Written:
    """Queue a failed job again, or write again the source that it could not index."""
    with in_tenant(actor.tenant.id):
        job = get_job(actor=actor, job_id=job_id)
        if job.kind != "index":
            return _queue_again(job_id, actor=actor)
        latest = latest_versions().filter(id__in=job.params["versions"][:1]).first()
    if latest is None or not can_index_again(job, latest):
        raise Conflict(_NOTHING_TO_RETRY)
    return restore(actor=actor, source_id=latest.source_id)


def _queue_again(job_id: UUID, *, actor: Actor) -> Job:
    job = list_jobs(actor=actor).select_for_update().get(id=job_id)
    if not can_queue_again(job, tenant=actor.tenant):
        raise Conflict(_NOTHING_TO_RETRY)
    list_jobs(actor=actor).filter(id=job_id).update(params=job.params | {"retried": True})
    if job.kind in _REQUESTED:
        return requestable_kinds()[job.kind](actor=actor)
    params = {"embedder": job.params["embedder"]} if job.kind == "drop_vectors" else {}
    return jobs.enqueue(actor=actor, kind=job.kind, params=params, priority=Job.Priority(job.priority))
