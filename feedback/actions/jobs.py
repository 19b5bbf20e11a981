"""The jobs that an owner can ask for. `settings.JOB_REQUESTS` names the action that starts each kind."""

from collections.abc import Mapping
from typing import Any, cast
from uuid import UUID

from django.conf import settings
from django.utils.module_loading import import_string

from feedback.queries.jobs import get_job
from recall.indexing.reembed import cancel_reembedding
from recalld_core.db.isolation import in_tenant
from recalld_core.idempotency import Idempotency, once
from recalld_core.models import Job
from tenants.roles import Actor, Permission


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
