"""Delete the receipts that are older than the tenant's `receipt_retention_days`."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from audit.derivations import keep_derivations
from audit.erasure.erase import delete_receipts
from audit.ledger import RECEIPTS_PER_ENTRY
from recall.models import Hit, Hold, Receipt
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.erasure import take_erasure_lock
from tenants.roles import Actor


def expire_some(*, actor: Actor) -> int:
    """Delete one batch of old receipts, and return its size. Receipts under a legal hold are kept."""
    days = actor.tenant.policy.receipt_retention_days
    if days is None:
        return 0
    with in_tenant(actor.tenant.id):
        take_erasure_lock()
        held_owner = Hold.objects.filter(Q(user=OuterRef("user")) | Q(case=OuterRef("case")))
        held_hit = Hit.objects.filter(receipt=OuterRef("id"), source_id__in=Hold.objects.values("source_id"))
        old = Receipt.objects.filter(
            ~Exists(held_owner), ~Exists(held_hit), at__lt=timezone.now() - timedelta(days=days)
        )
        receipt_ids = list(
            old.order_by("at").select_for_update().values_list("id", flat=True)[:RECEIPTS_PER_ENTRY]
        )
        if receipt_ids:
            keep_derivations(receipt_ids=receipt_ids)
            # The times are kept, because expiry would otherwise treat the recalled passages as unused.
            delete_receipts(receipt_ids, keep_times=True)
            ledger.record(ledger.Action.RECEIPTS_EXPIRED, actor=actor, receipts=receipt_ids, days=days)
    return len(receipt_ids)
