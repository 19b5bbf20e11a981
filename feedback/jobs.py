"""The jobs that an owner can ask for. `settings.JOB_REQUESTS` names the action that starts each kind."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils.module_loading import import_string

from recall.indexing.reembed import cancel_reembedding
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import TENANT_REMOVED, NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor, Permission


def list_jobs(*, actor: Actor, **wanted: str) -> QuerySet[Job]:
    """Newest first. `wanted` can give a `kind` and a `status`."""
    actor.require(Permission.MANAGE)
    return Job.objects.filter(tenant=actor.tenant, **wanted).order_by("-id")


def get_job(*, actor: Actor, job_id: UUID) -> Job:
    job = list_jobs(actor=actor).filter(id=job_id).first()
    if job is None:
        raise NotFound("There is no such job.")
    return job


def request_job(
    *, actor: Actor, kind: str, options: Mapping[str, Any], idempotency: Idempotency | None = None
) -> Job:
    actor.require(Permission.MANAGE)

    def start() -> Job:
        return cast("Job", import_string(settings.JOB_REQUESTS[kind])(actor=actor, **options))

    if idempotency is None:
        return start()  # with no transaction open, since re-embedding first tries the embedder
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
    actor.require(Permission.MANAGE)
    return jobs.enqueue(actor=actor, kind=kind)


def request_for_every_tenant(kind: str) -> None:
    """A tenant whose last such job has not even begun needs no second one: that one will cover it all."""
    waiting = Job.objects.filter(kind=kind, status=Job.Status.QUEUED).values("tenant")
    for tenant in Tenant.objects.exclude(id__in=waiting):
        with suppress(*TENANT_REMOVED), in_tenant(tenant.id):
            _request(kind, actor=Actor.system(tenant))
