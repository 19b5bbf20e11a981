from django.conf import settings
from django.db import models
from django.utils import timezone

from tenants.models.base import new_id
from tenants.policy import Policy


class Tenant(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    name = models.SlugField(max_length=63, unique=True)
    embedder = models.TextField()
    next_embedder = models.TextField(blank=True, help_text="The embedder that the tenant is moving to.")
    policy_changes = models.JSONField(default=dict, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    served_at = models.DateTimeField(null=True, blank=True, help_text="When a worker last took its job.")
    own_storage_limit = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="In bytes, in place of the installation's."
    )
    clearings = models.IntegerField(default=0, db_default=0, help_text="How often its memory was cleared.")

    def __str__(self) -> str:
        return self.name

    @property
    def policy(self) -> Policy:
        return Policy(**self.policy_changes)

    @property
    def storage_limit(self) -> int:
        """In bytes. 0 is no limit."""
        return settings.LIMITS.tenant_bytes if self.own_storage_limit is None else self.own_storage_limit


class StorageTally(models.Model):
    """What a tenant that has a limit stored when it was last counted, plus what it has written since."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True, related_name="+")
    bytes = models.BigIntegerField()
    counted_at = models.DateTimeField()
