from django.db import models

from recall.models.sources import Source
from recalld_core.db.models import TenantForeignKey, TenantTable


class Confirmation(TenantTable):
    """When a sync or `ingest` last found a document to be current. Expiry counts its days from then."""

    pk = models.CompositePrimaryKey("tenant_id", "source")
    source = TenantForeignKey(Source, related_name="confirmations")
    at = models.DateTimeField()
    folder = models.TextField(blank=True, help_text="The folder that `ingest` read it from, as a file URL.")
