"""Keep the queue of conversations that the model has yet to read, and a job that works through it."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Min, QuerySet
from django.utils import timezone

from distil.batches import readable_turns
from distil.chat import require_model
from distil.models import Conversation, Reading
from recall.models import NOBODY, Input, Source, Version
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.models import Job
from tenants.roles import Actor, Permission

KIND = "distil"

_Waiting = tuple[UUID, UUID | None, datetime]
"""A conversation is given by its scope, its session, and the time of its first unread turn."""


def request_distilling(*, actor: Actor) -> Job:
    """Queue a job that reads every unread turn at once, and tries again those that got no usable reply."""
    actor.require(Permission.MANAGE)
    require_model(actor.tenant)
    return jobs.enqueue(actor=actor, kind=KIND, params={"requested": True})


def queue_everything(*, actor: Actor) -> None:
    with in_tenant(actor.tenant.id):
        Reading.objects.filter(failed=True).delete()
        _queue(_conversations_of(readable_turns().filter(is_read=False)), due_at=timezone.now())  # type: ignore[misc]


def queue_written(turns: Sequence[Version], actor: Actor) -> None:
    """Have the model read these turns once their sessions are quiet. With no model, this does nothing."""
    policy = actor.tenant.policy
    if turns and policy.chat_model:
        due_at = timezone.now() + timedelta(minutes=policy.chat_quiet_minutes)
        _queue([(turn.scope_id, turn.source.session_id, turn.occurred_at) for turn in turns], due_at=due_at)
        ensure_job(actor=actor, due_at=due_at)


def queue_lost(text_ids: Collection[UUID], actor: Actor) -> None:
    """Have the model read again the batches that gave these texts, once the present change has committed."""
    cited = Source.objects.filter(id__in=text_ids).values_list("provenance__cites", flat=True)
    inputs = Input.objects.filter(derived__in=text_ids, turn__in={turn for each in cited for turn in each})
    batches = Reading.objects.filter(version__in=inputs.values("version_id")).values_list("batch", flat=True)
    readings = Reading.objects.filter(batch__in=set(batches))
    turns = Version.objects.filter(id__in=list(readings.values_list("version_id", flat=True)))
    readings.delete()
    if actor.tenant.policy.chat_model:
        _queue(_conversations_of(turns), due_at=timezone.now())
        ensure_job(actor=actor, due_at=timezone.now())


def unfinished_jobs(tenant_id: UUID, *, requested: bool) -> QuerySet[Job]:
    return Job.objects.filter(tenant_id=tenant_id, kind=KIND, finished_at=None, params__requested=requested)


def ensure_job(*, actor: Actor, due_at: datetime) -> None:
    """See that a job will look at the queue by this time. Call it in the transaction that filled the queue.

    A job in the middle of a slice does not count, because it may have just found the queue empty.
    """
    between_slices = unfinished_jobs(actor.tenant.id, requested=False).filter(attempts=0)
    job = between_slices.select_for_update(skip_locked=True).first()
    if job is None:
        system, after = Actor.system(actor.tenant), due_at - timezone.now()
        jobs.enqueue(actor=system, kind=KIND, params={"requested": False}, after=after)
    elif job.run_after > due_at and not job.params.get("backing_off"):
        Job.objects.filter(id=job.id).update(run_after=due_at)


def _conversations_of(turns: QuerySet[Version]) -> list[_Waiting]:
    return list(turns.order_by().values_list("scope_id", "source__session_id").annotate(Min("occurred_at")))


def _queue(waiting: Iterable[_Waiting], *, due_at: datetime) -> None:
    rows: dict[tuple[UUID, UUID], Conversation] = {}
    for scope_id, session_id, began_at in waiting:
        row = Conversation(
            scope_id=scope_id, session_id=session_id or NOBODY, began_at=began_at, due_at=due_at
        )
        rows.setdefault((scope_id, row.session_id), row)
    Conversation.objects.bulk_create(
        [rows[key] for key in sorted(rows)],
        batch_size=1_000,
        update_conflicts=True,
        unique_fields=["tenant_id", "scope", "session_id"],
        update_fields=["due_at", "change"],
    )
