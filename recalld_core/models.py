"""The tables of jobs, the ledger and idempotency keys. Their app label, `tenants`, names the tables."""

from django.db import models
from django.utils import timezone

from recalld_core.actions import INVALIDATING_ACTIONS
from recalld_core.db.models import TenantModel, new_id


class Job(models.Model):
    """One piece of background work.

    All tenants share this table, so a row holds ids, counts and codes but no text.
    """

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    class Priority(models.IntegerChoices):
        PROMPT = 0
        BULK = 1
        BACKGROUND = 2

    UNFINISHED = (Status.QUEUED, Status.RUNNING)

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey("tenants.Tenant", models.CASCADE, related_name="jobs")
    kind = models.TextField()
    actor = models.TextField()
    status = models.TextField(choices=Status, default=Status.QUEUED)
    priority = models.SmallIntegerField(choices=Priority)
    params = models.JSONField(default=dict, help_text="What to do, and where the last slice stopped.")
    progress = models.FloatField(default=0, help_text="From 0 to 1.")
    counts = models.JSONField(default=dict)
    attempts = models.PositiveSmallIntegerField(default=0, help_text="Tries since the last good slice.")
    error = models.TextField(blank=True)
    run_after = models.DateTimeField(help_text="When it is next due; during a slice, the end of its lease.")
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        app_label = "tenants"
        indexes = [
            models.Index(fields=["run_after"], condition=models.Q(finished_at=None), name="unfinished_jobs")
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"


class LedgerEntry(TenantModel):
    """One change, chained by hash to the previous entry.

    It holds our ids and digests, never text or a caller's id.
    """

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
        app_label = "tenants"
        constraints = [models.UniqueConstraint(fields=["tenant_id", "sequence"], name="ledger_sequence")]
        indexes = [
            models.Index(fields=["tenant_id", "at"], name="ledger_by_time"),
            models.Index(
                fields=["tenant_id", "at"],
                condition=models.Q(action__in=INVALIDATING_ACTIONS),
                name="ledger_invalidations",
            ),
        ]


class LedgerHead(TenantModel):
    """The latest position of a tenant's ledger.

    Writers lock this row, which puts the tenant's changes in order.
    """

    sequence = models.BigIntegerField(default=0)
    at = models.DateTimeField(null=True)
    hash = models.TextField()

    class Meta(TenantModel.Meta):
        app_label = "tenants"
        constraints = [models.UniqueConstraint(fields=["tenant_id"], name="one_ledger_head")]


class IdempotencyRecord(TenantModel):
    """The result of a request that had an `Idempotency-Key`, stored as our ids and digests."""

    actor = models.TextField()
    key_digest = models.TextField()
    request_digest = models.TextField()
    result = models.JSONField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta(TenantModel.Meta):
        app_label = "tenants"
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "actor", "key_digest"], name="one_idempotency_key")
        ]
