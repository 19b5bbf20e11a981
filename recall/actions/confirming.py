"""Recording that documents are still current, which keeps them from expiring."""

from collections.abc import Collection, Mapping
from uuid import UUID

from django.utils import timezone

from recall.actions.archiving import unarchive
from recall.actions.locking import lock_sources
from recall.models import ArchivePeriod, Confirmation, Source
from tenants.roles import Actor

ROWS_A_STATEMENT = 2_000


def confirm(source_ids: Collection[UUID], *, actor: Actor, folders: Mapping[UUID, str] | None = None) -> None:
    """Restart the days of these documents, and bring back what was archived of them.

    A document that `folders` does not name keeps the folder that it has. Call this inside `in_tenant`.
    """
    locked, now, folders = lock_sources(source_ids), timezone.now(), folders or {}
    placed = [Confirmation(source_id=key, at=now, folder=folders[key]) for key in locked if key in folders]
    others = [Confirmation(source_id=key, at=now) for key in locked if key not in folders]
    for rows, changing in ((placed, ["at", "folder"]), (others, ["at"])):
        Confirmation.objects.bulk_create(
            rows,
            batch_size=ROWS_A_STATEMENT,
            update_conflicts=True,
            unique_fields=["tenant_id", "source"],
            update_fields=changing,
        )
    archived = ArchivePeriod.objects.filter(passage__source_id__in=locked, until=None)
    if archived_ids := set(archived.values_list("passage__source_id", flat=True)):
        in_use = Source.objects.filter(id__in=archived_ids).exclude(state__in=Source.OUT_OF_USE)
        unarchive(list(in_use), actor=actor)
