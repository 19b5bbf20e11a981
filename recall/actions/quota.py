"""Holding a tenant to its storage limit."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from recall.models import Version
from recall.queries.storage import stored_bytes
from recalld_core.errors import TooLarge
from tenants.models import StorageTally, Tenant

RECOUNT_AFTER = timedelta(hours=1)
"""Catches up with what no write announced: an import, or the text of a file that was parsed later."""


def charge(tenant: Tenant, versions: Sequence[Version]) -> None:
    """Count versions that this transaction has inserted, or refuse them. With no limit it costs nothing.

    Call it inside `ledger.new_page()`, whose lock makes the tenant's writers take turns. The tally only
    grows, and is counted afresh before any refusal, so whatever deletes need not know of it.
    """
    limit = tenant.storage_limit
    if not limit or not versions:
        return
    added, now = stored_bytes(of=versions), timezone.now()
    roomy = StorageTally.objects.filter(
        tenant=tenant, counted_at__gt=now - RECOUNT_AFTER, bytes__lte=limit - added
    )
    if roomy.update(bytes=F("bytes") + added):
        return
    total = stored_bytes()
    if total > limit:
        raise TooLarge(
            f"This write would bring the tenant to {total:,} bytes, and its limit is {limit:,}. Nothing of "
            "it was stored. Erase what is no longer needed, or ask the administrator for more room.",
            code="storage_limit",
        )
    StorageTally.objects.update_or_create(tenant=tenant, defaults={"bytes": total, "counted_at": now})
