"""Writing an export from one snapshot, while writers go on."""

from functools import partial
from typing import IO

from django.utils import timezone

from audit.actions.sealing import seal
from audit.subjects import Subject
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from tenants.models import Tenant
from tenants.roles import Actor, Permission
from transfer import archive, selection
from transfer.archive import Manifest
from transfer.rows import write_table


def export(
    *, actor: Actor, file: IO[bytes], user_id: str | None = None, case_id: str | None = None
) -> Manifest:
    """Of the whole tenant, or else of one user or one case."""
    actor.require(Permission.MANAGE)
    subject = None if user_id is None and case_id is None else Subject.of(user_id=user_id, case_id=case_id)
    covers, export_id = subject.kind.value if subject else "tenant", new_id()
    seal(actor.tenant.id)  # so that the ledger that goes along vouches for the receipts
    with in_tenant(actor.tenant.id, snapshot=True):
        tenant = Tenant.objects.get(id=actor.tenant.id)
        manifest = Manifest(
            id=str(export_id),
            exported_at=timezone.now().isoformat(),
            covers=covers,
            tenant=tenant.name,
            embedder=tenant.embedder,
            policy=tenant.policy_changes,
        )
        tables = (
            selection.of_subject(subject, actor=actor)
            if subject
            else selection.of_tenant(embedder=tenant.embedder)
        )
        with archive.writing(file, manifest) as writer:
            for name, rows in tables.items():
                writer.add(name, partial(write_table, rows))
    with in_tenant(actor.tenant.id):
        ledger.record(ledger.Action.TENANT_EXPORTED, actor=actor, export=export_id, covers=covers)
    return manifest
