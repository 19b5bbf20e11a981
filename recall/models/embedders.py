from django.db import models

from recalld_core.db.models import TenantTable


class EmbedderUse(TenantTable):
    """What one embedder has done for the tenant."""

    pk = models.CompositePrimaryKey("tenant_id", "embedder")
    embedder = models.TextField()
    dimensions = models.IntegerField(help_text="Of the first vector that it gave. Any other size is refused.")
    tokens = models.BigIntegerField(help_text="As its provider reported them; 0 for a local model.")
