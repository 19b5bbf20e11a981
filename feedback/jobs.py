"""List, start and cancel a tenant's jobs on behalf of its owner."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from recall.indexing.reembed import cancel_reembedding
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import TENANT_REMOVED, NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor, Permission


def list_jobs(*, actor: Actor, **wanted: str) -> QuerySet[Job]:
    """Return the tenant's jobs, newest first. `wanted` can filter them by `kind` and `status`."""
    actor.require(Permission.MANAGE)
    return Job.objects.filter(tenant=actor.tenant, **wanted).order_by("-id")


def get_job(*, actor: Actor, job_id: UUID) -> Job:
    job = list_jobs(actor=actor).filter(id=job_id).first()
    if job is None:
        raise NotFound("There is no such job.")
    return job


def requestable_kinds() -> dict[str, Callable[..., Job]]:
    """Return the kinds of job that an owner can ask for, each with the function that queues it."""
    return {name: kind.request for name, kind in jobs.KINDS.items() if kind.request}


def request_job(
    *, actor: Actor, kind: str, options: Mapping[str, Any], idempotency: Idempotency | None = None
) -> Job:
    actor.require(Permission.MANAGE)
    start = partial(requestable_kinds()[kind], actor=actor, **options)

    if idempotency is None:
        return start()  # No transaction is open here, since a re-embedding first calls the new embedder.
    with in_tenant(actor.tenant.id):
        return get_job(actor=actor, job_id=UUID(once(actor, idempotency, lambda: str(start().id))))


def cancel_job(*, actor: Actor, job_id: UUID, idempotency: Idempotency | None = None) -> Job:
    with in_tenant(actor.tenant.id):
        once(actor, idempotency, lambda: str(cancel_reembedding(actor=actor, job_id=job_id).id))
        return get_job(actor=actor, job_id=job_id)


def request_scoring(*, actor: Actor) -> Job:
    return _request("scoring", actor=actor)


def request_expiry(*, actor: Actor) -> Job:
    return _request("expiry", actor=actor)


def _request(kind: str, *, actor: Actor) -> Job:
    """Queue a job that takes no options, if the actor may manage the tenant."""
    actor.require(Permission.MANAGE)
    return jobs.enqueue(actor=actor, kind=kind)


def enqueue_for_every_tenant(kind: str) -> None:
    """Queue a job of this kind for each tenant that does not already have one waiting to start."""
    waiting = Job.objects.filter(kind=kind, status=Job.Status.QUEUED).values("tenant")
    for tenant in Tenant.objects.exclude(id__in=waiting):
        with suppress(*TENANT_REMOVED), in_tenant(tenant.id):
            _request(kind, actor=Actor.system(tenant))
