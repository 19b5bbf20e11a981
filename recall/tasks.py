"""This app's kinds of job."""

from datetime import timedelta
from uuid import UUID

from recall.actions import indexing
from recall.embedders import EmbedderUnavailable
from tenants.jobs import Again, JobKind
from tenants.models import Job

OUTAGE_WAIT_SECONDS = 5


def _versions(job: Job) -> list[UUID]:
    return [UUID(version_id) for version_id in job.params["versions"]]


def _index(job: Job) -> Again | None:
    try:
        pending = indexing.index_slice(tenant_id=job.tenant_id, version_ids=_versions(job))
    except EmbedderUnavailable as outage:
        return Again(timedelta(seconds=outage.retry_after or OUTAGE_WAIT_SECONDS))
    job.progress = 1 - pending / len(job.params["versions"])
    return Again() if pending else None


def _fail_versions(job: Job) -> None:
    cause = (
        f"Indexing failed {job.attempts - 1} times; the worker's log has the cause. Send it again to retry."
    )
    indexing.mark_failed(tenant_id=job.tenant_id, version_ids=_versions(job), cause=cause)


INDEX = JobKind(run_slice=_index, give_up=_fail_versions, kept=False)
