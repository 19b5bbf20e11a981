"""Find out from the ledger whether an address names something that has been erased or merged."""

from uuid import UUID

from django.db.models import Q

from recalld_core.errors import NotFound, Problem
from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry

_SENTENCES: dict[str, str] = {
    Action.SOURCE_ERASED: "This source was erased",
    Action.ERASURE_DONE: "What this link led to was erased",
    Action.RECEIPTS_ERASED: "This receipt was erased",
    Action.RECEIPTS_EXPIRED: "This receipt passed its retention, and was deleted",
    Action.TENANT_CLEARED: "This source was erased with all of the tenant's memory",
}


class Erased(Problem):
    status = 410
    code = "erased"

    def __init__(self, entry: LedgerEntry) -> None:
        super().__init__(_SENTENCES[entry.action])
        self.at, self.erasure_id = entry.at, entry.details.get("erasure")


class Merged(NotFound):
    def __init__(self, entry: LedgerEntry) -> None:
        super().__init__("This user was merged into another")
        self.at, self.merged_into = entry.at, entry.details["into"]


def merge_of(user_id: UUID) -> Merged | None:
    """Return the merge that ended a user, if there was one. Call it in `in_tenant`."""
    entry = LedgerEntry.objects.filter(action=Action.USERS_MERGED, details__from=str(user_id)).first()
    return Merged(entry) if entry else None


def erasure_of(row_id: UUID) -> Erased | None:
    """Return what became of a source, case, user or receipt that is not stored. Call it in `in_tenant`."""
    named, entries = str(row_id), LedgerEntry.objects.order_by("sequence")
    entry = entries.filter(
        Q(action=Action.SOURCE_ERASED, details__source=named)
        | Q(action=Action.ERASURE_DONE, details__of=named)
        | Q(action__in=(Action.RECEIPTS_ERASED, Action.RECEIPTS_EXPIRED), details__receipts__contains=[named])
    ).first()
    if entry is None and (cleared := entries.filter(action=Action.TENANT_CLEARED).last()):
        stored = entries.filter(details__source=named, sequence__lt=cleared.sequence).first()
        entry = stored and entries.filter(action=Action.TENANT_CLEARED, sequence__gt=stored.sequence).first()
    return Erased(entry) if entry else None
