"""Asking for, and calling off, a tenant's move to another embedder. `switching` does the work."""

from uuid import UUID

from django.utils import timezone

from recall.actions.switching import stop_moving
from recall.embedders import (
    EmbedderMisconfigured,
    EmbedderUnavailable,
    TextRejected,
    get_embedder,
    is_offered_to_tenants,
    resolve_embedder_id,
)
from recall.queries.embedders import reembedding_under_way
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor, ActorKind, Permission


def checked_embedder(*, actor: Actor, embedder: str) -> str:
    """Its id, once it has embedded a word: a wrong key or name is reported now, not by a job later."""
    actor.require(Permission.MANAGE)
    try:
        embedder_id = resolve_embedder_id(embedder)
        if actor.kind is not ActorKind.SYSTEM and not is_offered_to_tenants(embedder_id):
            raise Forbidden.of_field(
                "embedder", "This server does not offer it: see RECALLD_EMBEDDER_CHOICES."
            )
        outcome = get_embedder(embedder_id).attempt_query("hello").outcomes[0]
        if isinstance(outcome, EmbedderMisconfigured | TextRejected):  # the job can wait out an outage
            raise outcome
    except EmbedderUnavailable as error:
        raise Unavailable(str(error), code="embedder_unavailable") from None
    except (EmbedderMisconfigured, TextRejected) as error:
        raise Invalid.of_field("embedder", str(error)) from None
    return embedder_id


def start_reembedding(*, actor: Actor, embedder: str, allow_missing: bool = False) -> Job:
    """Asking again for the same embedder gives the job that is under way.

    With `allow_missing` it switches even if the new embedder refuses a few passages.
    """
    embedder_id = checked_embedder(actor=actor, embedder=embedder)
    with in_tenant(actor.tenant.id):
        tenant = Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant.id)
        if running := reembedding_under_way(tenant):
            if running.params["embedder"] != embedder_id:
                detail = f"The tenant is already moving to {running.params['embedder']}. Cancel that first."
                raise Conflict(detail, code="reembedding_under_way")
            return running
        if embedder_id != tenant.embedder:
            tenant.next_embedder = embedder_id
            tenant.save(update_fields=["next_embedder"])
        params = {"embedder": embedder_id, "allow_missing": allow_missing, "after": None, "rejected": []}
        return jobs.enqueue(actor=actor, kind="reembed", params=params)


def cancel_reembedding(*, actor: Actor, job_id: UUID) -> Job:
    """The tenant stays on its embedder, and the new vectors are dropped."""
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        tenant = Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant.id)
        job = tenant.jobs.filter(id=job_id).first()
        if job is None:
            raise NotFound("There is no such job.")
        # The switch comes a moment before its job is marked done.
        if job != reembedding_under_way(tenant) or job.params["embedder"] == tenant.embedder:
            raise Conflict(
                "Only a move to another embedder can be cancelled, before it ends.", code="not_cancellable"
            )
        job.status, job.error, job.finished_at = Job.Status.FAILED, "cancelled", timezone.now()
        job.save(update_fields=["status", "error", "finished_at"])
        stop_moving(job, keep_for_another_try=False)
    return job
