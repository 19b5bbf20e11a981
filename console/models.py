"""Invitations, and the providers through which members sign in. None of these holds memory."""

from django.db import models
from django.utils import timezone

from recalld_core.db.models import new_id
from tenants.models import MEMBER_ROLES, Member, Tenant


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


class IdentityProvider(models.Model):
    """A tenant's OpenID Connect provider."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.OneToOneField(Tenant, models.CASCADE, related_name="provider")
    issuer = models.TextField()
    client_id = models.TextField()
    client_secret = models.TextField()


class Identity(models.Model):
    """An identity links one account at a provider to a member."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    provider = models.ForeignKey(IdentityProvider, models.CASCADE, related_name="identities")
    subject = models.TextField(help_text="The provider's lasting id for the account.")
    member = models.ForeignKey(Member, models.CASCADE, related_name="identities")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["provider", "subject"], name="one_member_for_a_subject"),
            models.UniqueConstraint(fields=["provider", "member"], name="one_subject_for_a_member"),
        ]
