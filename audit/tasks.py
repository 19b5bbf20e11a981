"""Register this app's kinds of job and its hooks, and define its scheduled functions."""

from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from audit import ledger
from audit.erasure import erase, holds, retention
from audit.forgetting.spoken import obey_requests
from audit.models import Erasure, Review
from audit.reviews import origins, workflow
from recall.models import Passage
from recall.sources.write import after_write
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import TENANT_REMOVED
from recalld_core.jobs import Again, JobKind, Stop
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor
from tenants.tenants import hooks


def seal_receipts() -> None:
    """Seal one batch of receipts for each tenant, and queue a job for a tenant that has more."""
    _enqueue_where("seal", lambda tenant: ledger.seal_some(tenant.id))


def expire_receipts() -> None:
    _enqueue_where("retention", lambda tenant: tenant.policy.receipt_retention_days is not None)


def open_reviews() -> None:
    _enqueue_where("review", _review_is_due)


def _enqueue_where(kind: str, is_due: Callable[[Tenant], bool]) -> None:
    under_way = Job.objects.filter(kind=kind, finished_at=None).values("tenant")
    for tenant in Tenant.objects.exclude(id__in=under_way):
        with suppress(*TENANT_REMOVED):
            if is_due(tenant):
                jobs.enqueue(actor=Actor.system(tenant), kind=kind)


def _review_is_due(tenant: Tenant) -> bool:
    with in_tenant(tenant.id):
        waiting = Review.objects.filter(signed_off_at=None, items__isnull=False)
        return Passage.objects.filter(live=True).exists() and not waiting.exists()


def _seal(job: Job) -> Again | None:
    return Again() if ledger.seal_some(job.tenant_id) else None


def _expire(job: Job) -> Again | None:
    return Again() if retention.expire_some(actor=Actor.system(job.tenant)) else None


def _review(job: Job) -> None:
    review = workflow.open_review(actor=Actor.system(job.tenant), review_id=job.id)
    job.counts = {"items": sum(review.tally.values())}


def _erase(job: Job) -> Stop | None:
    subject_id = job.params["subject"] and UUID(job.params["subject"])
    erasure = erase.finish_queued(
        actor=Actor.system(job.tenant), erasure_id=UUID(job.params["erasure"]), subject_id=subject_id
    )
    job.counts = erasure.counts
    return None if erasure.status == Erasure.Status.DONE else Stop(erasure.error)


def _fail_erasure(job: Job) -> None:
    erase.mark_failed(tenant_id=job.tenant_id, erasure_id=UUID(job.params["erasure"]))


hooks.removal_checks.append(holds.refuse_removal_if_held)
after_write.append(obey_requests)

jobs.register(
    JobKind(name="seal", run_slice=_seal, kept=False),
    JobKind(name="retention", run_slice=_expire, kept=False),
    JobKind(name="review", run_slice=_review, request=workflow.request_review),
    JobKind(name="check_origins", run_slice=origins.run_slice, give_up=origins.give_up, kept=False),
    # An erasure is one transaction, so its only slice may be long.
    JobKind(name="erasure", run_slice=_erase, give_up=_fail_erasure, hung_after=jobs.LONGEST_SLICE),
)
