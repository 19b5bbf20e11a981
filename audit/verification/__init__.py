"""Verify the ledger's chain, and check the stored data against it. docs/ledger.md states the same rules."""

from dataclasses import dataclass
from uuid import UUID

from audit.ledger import Checkpoint, seal
from audit.verification.archive import ArchiveCheck
from audit.verification.chain import Chain
from audit.verification.faults import Fault
from audit.verification.receipts import ErasureCheck, ReceiptCheck
from audit.verification.reviews import ReviewCheck
from audit.verification.versions import VersionCheck
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor, Permission


@dataclass(frozen=True, kw_only=True)
class Verification:
    first_bad_entry: int | None
    """This is an entry's sequence number.

    If the end is missing or a row has no entry, it is one past the last.
    """
    reason: str | None
    unrecorded_source: UUID | None
    """If the fault is a version that has no entry, this is its source."""
    entries: int
    versions: int
    receipts: int
    head: Checkpoint | None
    """This is the last entry of the unbroken chain."""

    @property
    def ok(self) -> bool:
        return self.first_bad_entry is None


def verify(*, actor: Actor, checkpoint: Checkpoint | None = None) -> Verification:
    """Seal any unsealed receipts, and verify the tenant's ledger and data.

    All checks read one snapshot, so concurrent writers neither wait nor cause a false alarm.
    """
    actor.require(Permission.LEDGER)
    seal(actor.tenant.id)
    chain, versions, receipts = Chain(checkpoint), VersionCheck(), ReceiptCheck()
    checks = (versions, ArchiveCheck(), receipts, ErasureCheck(), ReviewCheck())
    with in_tenant(actor.tenant.id, snapshot=True):
        for entries in chain.batches():
            for check in checks:
                check.read(entries)
        # After a break in the chain, a missing entry might have explained any difference, so none is
        # reported.
        if chain.fault is None:
            for check in checks:
                check.finish(next_entry=chain.length + 1)
    faults: list[Fault] = [each.fault for each in (chain, *checks) if each.fault]
    first = min(faults, default=None)
    return Verification(
        first_bad_entry=first.entry if first else None,
        reason=first.reason if first else None,
        unrecorded_source=first.source_id if first else None,
        entries=chain.length,
        versions=versions.accepted,
        receipts=receipts.sealed,
        head=chain.head,
    )
