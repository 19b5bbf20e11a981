from django.db import models

from tenants.models.base import TenantModel

ROUTINE_ACTIONS = (
    *("version.accepted", "version.read", "version.published", "version.retired"),
    *("source.withdrawn", "source.blocked", "source.pinned", "case.saved", "receipts.sealed"),
)
"""The frequent entries. All that they change for a search shows in the validity of versions."""


class LedgerEntry(TenantModel):
    """One change, chained to the one before. It holds our ids and digests: no text, no caller's id."""

    format = models.PositiveSmallIntegerField()
    sequence = models.BigIntegerField()
    at = models.DateTimeField()
    action = models.TextField()
    actor = models.TextField()
    details = models.JSONField()
    previous = models.TextField()
    hash = models.TextField()

    append_only = True

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "sequence"], name="ledger_sequence")]
        indexes = [
            models.Index(fields=["tenant_id", "at"], name="ledger_by_time"),
            models.Index(
                fields=["tenant_id", "at"],
                condition=~models.Q(action__in=ROUTINE_ACTIONS),
                name="ledger_upheavals",
            ),
        ]


class LedgerHead(TenantModel):
    """The end of a tenant's chain. Its lock puts the tenant's changes in one order."""

    sequence = models.BigIntegerField(default=0)
    at = models.DateTimeField(null=True)
    hash = models.TextField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id"], name="one_ledger_head")]
