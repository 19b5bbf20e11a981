"""Select and write the rows of an export, for a whole tenant or for one user or case."""

from functools import partial
from typing import IO, Any
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from audit.erasure.footprint import Kind, Subject, footprint_of
from audit.ledger import seal
from recall.models import Case, EndUser, Passage, Receipt, Scope, Source, Version
from recall.request import Reach
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from recalld_core.errors import NotFound
from recalld_core.exports import SubjectRows, exported_tables
from tenants.models import Tenant
from tenants.roles import Actor, Permission
from transfer.exports.file import ExportManifest, write_export
from transfer.exports.parquet import write_table

Selection = dict[str, QuerySet[Any]]

# A turn is stored as it was first sent, so after a move these keys may name its former owner.
_TURN = "CASE WHEN number = 1 THEN turn ELSE turn - 'user_id' - 'case_id' - 'session_id' END"


def export(
    *, actor: Actor, file: IO[bytes], user_id: str | None = None, case_id: str | None = None
) -> ExportManifest:
    """Write an export of the whole tenant, or of one user or case, and return its manifest."""
    actor.require(Permission.MANAGE)
    subject = None if user_id is None and case_id is None else Subject.of(user_id=user_id, case_id=case_id)
    covers, export_id = subject.kind.value if subject else "tenant", new_id()
    seal(actor.tenant.id)  # Sealing first means that the exported ledger covers the exported receipts.
    with in_tenant(actor.tenant.id, snapshot=True):
        tenant = Tenant.objects.get(id=actor.tenant.id)
        manifest = ExportManifest(
            id=str(export_id),
            exported_at=timezone.now().isoformat(),
            covers=covers,
            tenant=tenant.name,
            embedder=tenant.embedder,
            policy=tenant.policy_changes,
        )
        tables = (
            _select_subject(subject, actor=actor) if subject else _select_tenant(embedder=tenant.embedder)
        )
        writers = {
            name: partial(write_table, tables[name], column_names=table.column_names)
            for name, table in exported_tables().items()
            if name in tables
        }
        write_export(file, manifest, writers)
    with in_tenant(actor.tenant.id):
        ledger.record(ledger.Action.TENANT_EXPORTED, actor=actor, export=export_id, covers=covers)
    return manifest


def _select_tenant(*, embedder: str) -> Selection:
    """Select all the tenant's rows, except the vectors of an unfinished move to another embedder."""
    tables: Selection = {name: table.model.objects.all() for name, table in exported_tables().items()}
    return {**tables, "vectors": tables["vectors"].filter(embedder=embedder)}


def _select_subject(subject: Subject, *, actor: Actor) -> Selection:
    """Select the rows of the sources that the subject owns now, without their versions under other owners.

    A user's export is handed to that user, so it also leaves out everything that only staff may see.
    """
    subject_id = subject.find(actor=actor)
    if subject_id is None:
        raise NotFound.of_field(f"{subject.kind}_id", f"There is no such {subject.kind}.")
    theirs, of_user = footprint_of(subject.kind, subject_id), subject.kind is Kind.USER
    scopes = Scope.objects.filter(id__in=theirs.scopes)
    receipts = Receipt.objects.filter(id__in=theirs.receipts)
    if of_user:
        scopes, receipts = (
            scopes.filter(user_id=subject_id, audience=""),
            receipts.filter(_own_recall(subject_id)),
        )
    else:
        receipts = receipts.filter(case_id=subject_id)
    latest = Version.objects.filter(scope__in=scopes, number=F("source__latest"))
    sources = Source.objects.filter(id__in=list(latest.values_list("source_id", flat=True)))
    rows = SubjectRows(
        is_user=of_user,
        users=EndUser.objects.filter(Q(id__in=theirs.users) | Q(id__in=scopes.values("user_id"))),
        cases=Case.objects.filter(id__in=theirs.cases),
        scopes=scopes,
        sources=sources,
        versions=Version.objects.filter(scope__in=scopes, source__in=sources),
        passages=Passage.objects.filter(scope__in=scopes, source__in=sources),
        receipts=receipts,
    )
    tables: Selection = {
        name: table.model.objects.filter(table.of_subject(rows))
        for name, table in exported_tables().items()
        if table.of_subject
    }
    return {**tables, "versions": tables["versions"].defer("turn").extra(select={"turn": _TURN})}


def _own_recall(user_id: UUID) -> Q:
    """Match the user's own recalls.

    A recall with an audience, or over the whole tenant, was made by staff.
    """
    for_staff = Q(request__has_key="audiences") | Q(request__contains={"scope": Reach.TENANT.value})
    return Q(user_id=user_id, purpose=Receipt.Purpose.LIVE) & ~for_staff
