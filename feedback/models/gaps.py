from django.db import models

from recall.models import Receipt
from recalld_core.db.models import TenantForeignKey, TenantModel, TenantTable


class Gap(TenantModel):
    """Queries of like meaning that found nothing or went badly."""

    count = models.IntegerField(default=0)
    leader_id = models.UUIDField(help_text="Its earliest recall, with which new queries are compared.")
    last_at = models.DateTimeField()
    reviewed_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)
    archived_match_id = models.UUIDField(null=True, help_text="A passage, which may since have been erased.")
    archived_similarity = models.FloatField(null=True)

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "closed_at", "last_at"], name="open_gaps")]


class GapQuery(TenantTable):
    pk = models.CompositePrimaryKey("tenant_id", "receipt")
    receipt = TenantForeignKey(Receipt, related_name="gap_queries")
    gap = TenantForeignKey(Gap, related_name="queries")
    at = models.DateTimeField(help_text="The recall's.")
    only_echoes = models.BooleanField(
        default=False, help_text="The recall found nothing but the question itself, or earlier replies to it."
    )

    class Meta(TenantTable.Meta):
        indexes = [models.Index(fields=["tenant_id", "gap", "at"], name="queries_of_gap")]
