"""Count the memory that a tenant, a user or a case holds."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Count, Q
from django.utils import timezone

from recall.indexing.reembed import tokens_used
from recall.models import Chunk, EndUser, Receipt, Source, Version
from recall.models.sources import latest_versions
from recall.sources.accept import stored_bytes
from recall.sources.visibility import granted_scopes, listed_scopes
from tenants.models import Tenant
from tenants.roles import Actor, Permission


@dataclass(frozen=True, kw_only=True)
class Stats:
    sources: int
    """Withdrawn and blocked sources are not counted, and no count includes facts."""
    documents: int
    turns: int
    archived: int
    withdrawn: int
    blocked: int
    chunks: int
    """Only the chunks that a recall can return are counted."""
    pending: int
    failed: int
    embedder: str
    next_embedder: str | None
    embedding_tokens: dict[str, int]


def stats(*, actor: Actor, user_id: str | None = None, case_id: str | None = None) -> Stats:
    actor.require(Permission.READ)
    named = user_id or case_id
    scopes = listed_scopes(actor, user_id=user_id, case_id=case_id) if named else granted_scopes(actor)
    in_use = ~Q(source__state__in=Source.OUT_OF_USE)
    counted = {
        "sources": in_use,
        "documents": in_use & Q(source__kind=Source.Kind.DOCUMENT),
        "turns": in_use & Q(source__kind=Source.Kind.TURN),
        "archived": Q(source__state=Source.State.ARCHIVED),
        "withdrawn": Q(source__state=Source.State.WITHDRAWN),
        "blocked": Q(source__state=Source.State.BLOCKED),
        "pending": Q(status=Version.Status.PENDING),
        "failed": in_use & Q(status=Version.Status.FAILED),
    }
    latest = latest_versions().filter(scope__in=scopes).exclude(source__kind__in=Source.DRAWN_FROM_TURNS)
    current = Version.objects.filter(Version.CURRENT, scope__in=scopes).exclude(
        source__kind__in=Source.DRAWN_FROM_TURNS
    )
    return Stats(
        **latest.aggregate(**{name: Count("id", filter=condition) for name, condition in counted.items()}),
        chunks=Chunk.objects.filter(version__in=current, passage__live=True).count(),
        embedder=actor.tenant.embedder,
        next_embedder=actor.tenant.next_embedder or None,
        embedding_tokens=tokens_used(),
    )


@dataclass(frozen=True, kw_only=True)
class Usage:
    stored_bytes: int
    users: int
    documents: int
    turns: int
    chunks: int
    recalls_in_30_days: int
    embedding_tokens: dict[str, int]


def usage(tenant: Tenant) -> Usage:
    """Count what a whole tenant stores and uses, for a system key. The counts hold no text and no id."""
    held = stats(actor=Actor.system(tenant))
    recent = Receipt.objects.filter(purpose=Receipt.Purpose.LIVE, at__gt=timezone.now() - timedelta(days=30))
    return Usage(
        stored_bytes=stored_bytes(),
        users=EndUser.objects.count(),
        documents=held.documents,
        turns=held.turns,
        chunks=held.chunks,
        recalls_in_30_days=recent.count(),
        embedding_tokens=held.embedding_tokens,
    )
