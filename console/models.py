"""The console has one table, which holds invitations."""

from django.db import models
from django.utils import timezone

from recalld_core.db.models import new_id
from tenants.models import MEMBER_ROLES, Tenant


class Invitation(models.Model):
    """An invitation is a link that makes one person a member. Like keys, it is outside row-level security."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="invitations")
    name = models.TextField(help_text="Whom it is meant for.")
    role = models.TextField(choices=[(role.value, role.label) for role in MEMBER_ROLES])
    digest = models.TextField(unique=True)
    invited_by = models.UUIDField()
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
