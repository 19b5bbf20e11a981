"""The tables that record each recall and what it returned."""

from django.db import models
from pgvector.django import HalfVectorField

from recall.models.scopes import Case, EndUser, Session
from recalld_core.db.models import TenantForeignKey, TenantModel


class Receipt(TenantModel):
    """The record of one recall. The context is not stored, because it can be rendered again from the hits."""

    class Purpose(models.TextChoices):
        LIVE = "live"
        STAFF = "staff"
        AUDIT = "audit"

    at = models.DateTimeField()
    actor = models.TextField()
    purpose = models.TextField(choices=Purpose)
    user = TenantForeignKey(EndUser, null=True, related_name="receipts")
    case = TenantForeignKey(Case, null=True, related_name="receipts")
    session = TenantForeignKey(Session, null=True, related_name="receipts")
    exchange_id = models.TextField(blank=True)
    query = models.TextField()
    request = models.JSONField(help_text="The rest of what was asked, where it differs from the defaults.")
    learn = models.BooleanField()
    embedder = models.TextField()
    query_vector = HalfVectorField(null=True)
    run_id = models.UUIDField(null=True, help_text="The scoring run that was in force.")
    policy = models.JSONField()
    empty_reason = models.TextField(blank=True)
    degraded = models.BooleanField(default=False)
    renderer = models.SmallIntegerField()
    milliseconds = models.FloatField()

    salt = models.TextField()
    digest = models.TextField()
    sealed_in = models.BigIntegerField(
        null=True, help_text="The sequence of the entry that holds its digest."
    )

    class Meta(TenantModel.Meta):
        indexes = [
            models.Index(fields=["tenant_id", "at"], name="receipts_by_time"),
            *(
                models.Index(
                    fields=["tenant_id", owner, "at"],
                    condition=models.Q((f"{owner}__isnull", False)),
                    name=f"receipts_of_{owner}",
                )
                for owner in ("user", "case", "session")
            ),
            models.Index(
                fields=["tenant_id", "id"], condition=models.Q(sealed_in=None), name="receipts_to_seal"
            ),
        ]


class Hit(TenantModel):
    """A chunk that a recall returned.

    It holds only ids and scores, so erasing the chunk erases its text here too.
    """

    RESULTS = ~models.Q(parts__has_key="section")
    """This selects the hits that were `results`, and not facts or further quotes."""

    receipt = TenantForeignKey(Receipt, related_name="hits")
    rank = models.SmallIntegerField(help_text="From 0.")
    chunk_id = models.UUIDField()
    version_id = models.UUIDField()
    source_id = models.UUIDField()
    similarity = models.FloatField(null=True)
    score = models.FloatField()
    parts = models.JSONField()
    basis = models.TextField(blank=True)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "receipt", "rank"], name="one_rank")]
        indexes = [
            models.Index(fields=["tenant_id", "source_id", "receipt"], name="hits_of_source"),
            models.Index(fields=["tenant_id", "version_id", "receipt"], name="hits_of_version"),
        ]
