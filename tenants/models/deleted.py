from django.db import models
from django.utils import timezone


class DeletedTenant(models.Model):
    """All that is left of a tenant, so that a restore can delete it again."""

    id = models.UUIDField(primary_key=True)
    deleted_at = models.DateTimeField(default=timezone.now)
