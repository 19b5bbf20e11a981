"""Putting receipts' digests in the ledger, in batches, so that no recall waits for the ledger's lock."""

from uuid import UUID

from audit.checkpoints import Checkpoint
from audit.models import Relay
from audit.queries.relays import relays_of
from recall.models import Receipt
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.models import LedgerHead
from tenants.roles import Actor, ActorKind, Permission

RECEIPTS_AN_ENTRY = 500


def seal_some(tenant_id: UUID) -> bool:
    """Seal one batch, and say whether there may be more."""
    with in_tenant(tenant_id):
        # A locked one is being sealed by another process, or erased.
        unsealed = Receipt.objects.filter(sealed_in=None).select_for_update(no_key=True, skip_locked=True)
        digests = dict(unsealed.order_by("id").values_list("id", "digest")[:RECEIPTS_AN_ENTRY])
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
    return len(digests) == RECEIPTS_AN_ENTRY


def seal(tenant_id: UUID) -> None:
    while seal_some(tenant_id):
        pass


def checkpoint(*, actor: Actor) -> Checkpoint:
    """The ledger's head, once it covers the recalls made so far."""
    actor.require(Permission.LEDGER)
    seal(actor.tenant.id)
    with in_tenant(actor.tenant.id):
        head = LedgerHead.objects.get()
    return Checkpoint(sequence=head.sequence, at=head.at, hash=head.hash)
