"""The rows that an export takes: a tenant's, or one user's or case's. Call these inside `in_tenant`."""

from typing import Any

from django.db.models import Q, QuerySet

from audit.queries.footprint import footprint_of
from audit.subjects import Subject
from recall.models import Scope, Version
from tenants.errors import NotFound
from tenants.roles import Actor
from transfer.tables import EXPORTED

Selection = dict[str, QuerySet[Any]]


def of_tenant(*, embedder: str) -> Selection:
    """A move to another embedder stays behind, with the vectors that it has made so far."""
    tables: Selection = {name: model.objects.all() for name, model in EXPORTED.items()}
    return {**tables, "vectors": tables["vectors"].filter(embedder=embedder)}


def of_subject(subject: Subject, *, actor: Actor) -> Selection:
    """What erasing it would take, less the versions that a source had while it was someone else's."""
    subject_id = subject.find(actor=actor)
    if subject_id is None:
        raise NotFound.of_field(f"{subject.kind}_id", f"There is no such {subject.kind}.")
    theirs = footprint_of(subject.kind, subject_id)
    scopes = Scope.objects.filter(id__in=theirs.scopes)
    versions = Version.objects.filter(scope__in=scopes)
    in_scope, asked = Q(passage__scope__in=scopes), Q(receipt_id__in=theirs.receipts)
    conditions = {
        "users": Q(id__in=theirs.users) | Q(id__in=scopes.values("user_id")),
        "cases": Q(id__in=theirs.cases),
        "sessions": Q(id__in=theirs.sessions),
        "scopes": Q(id__in=scopes),
        "sources": Q(id__in=theirs.sources),
        "versions": Q(scope__in=scopes),
        "uploads": Q(source_id__in=theirs.sources, sha256__in=versions.values("sha256")),
        "citations": Q(version__in=versions),
        "passages": Q(scope__in=scopes),
        "chunks": in_scope,
        "vectors": in_scope,
        "receipts": Q(id__in=theirs.receipts),
        "hits": asked,
        "signals": asked,
        "review_items": Q(chunk__version__in=versions),
    }
    return {name: EXPORTED[name].objects.filter(condition) for name, condition in conditions.items()}
