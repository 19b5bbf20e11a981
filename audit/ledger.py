"""List the ledger, take checkpoints, and seal receipts.

Sealing appends the digests of receipts to the ledger. It is done in batches, so that no recall waits for the
ledger's lock.
"""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from audit.derivations import relays_of
from audit.models import Relay
from recall.models import Receipt
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.ledger import Action
from recalld_core.listing import Listing, between, matching
from recalld_core.models import LedgerEntry, LedgerHead
from tenants.roles import Actor, ActorKind, Permission

_SENTENCES = dict(Action.choices)

RECEIPTS_PER_ENTRY = 500


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A checkpoint identifies a ledger entry.

    Kept elsewhere, it proves that no entry up to it has changed.
    """

    sequence: int
    hash: str
    at: datetime | None = None


def entries(
    *, actor: Actor, action: str | None = None, since: datetime | None = None, until: datetime | None = None
) -> Listing[LedgerEntry]:
    """List the ledger's entries in the order of the chain."""
    actor.require(Permission.LEDGER)
    found = matching(between(LedgerEntry.objects.all(), "at", since=since, until=until), action=action)
    # Both keys give the same order in an intact ledger, and each key has an index.
    return Listing(tables=[found], key=("at", "sequence") if since or until else ("sequence",))


def sentence(entry: LedgerEntry) -> str:
    """Describe what an entry's actor did, in words that follow the actor's name."""
    return _SENTENCES.get(entry.action, f"did something unknown: {entry.action}")


def seal_some(tenant_id: UUID) -> bool:
    """Seal one batch of receipts, and return whether more may be waiting."""
    with in_tenant(tenant_id):
        # A locked receipt is being sealed by another process, or is being erased.
        unsealed = Receipt.objects.filter(sealed_in=None).select_for_update(no_key=True, skip_locked=True)
        digests = dict(unsealed.order_by("id").values_list("id", "digest")[:RECEIPTS_PER_ENTRY])
        if not digests:
            return False
        batch = Receipt.objects.filter(id__in=digests)
        Relay.objects.bulk_create(relays_of(batch), batch_size=2_000)
        with ledger.new_page() as page:
            entry = page.append(
                ledger.Action.RECEIPTS_SEALED,
                actor=ActorKind.SYSTEM.value,
                receipts={str(receipt_id): digest for receipt_id, digest in digests.items()},
            )
            batch.update(sealed_in=entry.sequence)
    return len(digests) == RECEIPTS_PER_ENTRY


def seal(tenant_id: UUID) -> None:
    while seal_some(tenant_id):
        pass


def checkpoint(*, actor: Actor) -> Checkpoint:
    """Seal the recalls made so far, and return the ledger's latest entry."""
    actor.require(Permission.LEDGER)
    seal(actor.tenant.id)
    with in_tenant(actor.tenant.id):
        head = LedgerHead.objects.get()
    return Checkpoint(sequence=head.sequence, at=head.at, hash=head.hash)
