"""Find a move to another embedder that failed, and resume or abandon it."""

from uuid import UUID

from recall.indexing.reembed import CANCELLED, MAX_REJECTED, NOT_SWITCHED, start_reembedding
from recalld_core.errors import Conflict
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor, Permission


def latest_move(tenant: Tenant) -> Job | None:
    return tenant.jobs.filter(kind="reembed").order_by("-id").first()


def was_cancelled(job: Job) -> bool:
    return job.status == Job.Status.FAILED and job.error == CANCELLED


def awaits_decision(move: Job) -> bool:
    """Return whether a tenant's latest move failed, and no owner has abandoned it."""
    return move.status == Job.Status.FAILED and not was_cancelled(move) and not move.params.get("abandoned")


def stopped_by_refusals(move: Job) -> bool:
    return move.error.startswith(NOT_SWITCHED)


def can_skip(move: Job) -> bool:
    return stopped_by_refusals(move) and len(move.params["rejected"]) <= MAX_REJECTED


def resume_move(*, actor: Actor, job_id: UUID, skip: bool = False) -> Job:
    """Start a failed move again. With `skip`, it switches even if the embedder refuses a few passages."""
    move = _undecided(job_id, actor=actor)
    allow_missing = skip or move.params["allow_missing"]
    return start_reembedding(actor=actor, embedder=move.params["embedder"], allow_missing=allow_missing)


def abandon_move(*, actor: Actor, job_id: UUID) -> None:
    """Record that the tenant stays on its embedder, so that the failure no longer asks for attention."""
    move = _undecided(job_id, actor=actor)
    move.params["abandoned"] = True
    move.save(update_fields=["params"])


def _undecided(job_id: UUID, *, actor: Actor) -> Job:
    actor.require(Permission.MANAGE)
    move = latest_move(actor.tenant)
    if move is None or move.id != job_id or not awaits_decision(move):
        raise Conflict("That move has already been dealt with.", code="not_failed")
    return move
