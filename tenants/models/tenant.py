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

    def __str__(self) -> str:
        return self.name

    @property
    def policy(self) -> Policy:
        return Policy(**self.policy_changes)
