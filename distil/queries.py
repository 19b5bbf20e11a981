"""Read the provenance of a derived text, and the state of distilling. Call these inside `in_tenant`."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet

from distil.chat import tokens_used
from distil.models import Conversation, Reading
from distil.queue import KIND
from recall.models import Input, Version
from recall.models.sources import versions_in_full
from recall.sources.queries import get_source, shown
from recalld_core.models import Job
from tenants.roles import Actor, Permission


@dataclass(frozen=True, kw_only=True)
class Distilling:
    chat_model: str | None
    tokens_used: int
    monthly_tokens: int
    waiting_sessions: int
    failed_turns: int
    obstacle: str


def list_inputs(*, actor: Actor, source_id: UUID) -> QuerySet[Version]:
    get_source(actor=actor, source_id=source_id)
    read = Input.objects.filter(derived_id=source_id).values("version_id")
    return shown(versions_in_full(), actor).filter(id__in=read).order_by("source_id")


def state_of_distilling(*, actor: Actor) -> Distilling:
    actor.require(Permission.READ_SETTINGS)
    waiting = Job.objects.filter(tenant=actor.tenant, kind=KIND, finished_at=None).exclude(error="")
    return Distilling(
        chat_model=actor.tenant.policy.chat_model,
        tokens_used=tokens_used(),
        monthly_tokens=actor.tenant.policy.chat_monthly_tokens,
        waiting_sessions=Conversation.objects.count(),
        failed_turns=Reading.objects.filter(failed=True).count(),
        obstacle=waiting.order_by("-id").values_list("error", flat=True).first() or "",
    )
