from django.db import models
from django.utils import timezone

from tenants.models.base import TenantModel


class IdempotencyRecord(TenantModel):
    """What a request with an `Idempotency-Key` did, as our ids and digests."""

    actor = models.TextField()
    key_digest = models.TextField()
    request_digest = models.TextField()
    result = models.JSONField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "actor", "key_digest"], name="one_idempotency_key")
        ]
