"""Who may act in a tenant: members, who sign in, and keys, which programs send."""

from django.contrib.auth.models import AbstractUser
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from tenants.models.base import new_id
from tenants.models.tenant import Tenant


class Role(models.TextChoices):
    OWNER = "owner"
    OPERATOR = "operator"
    APP = "app"
    READER = "reader"
    AUDITOR = "auditor"


MEMBER_ROLES = (Role.OWNER, Role.OPERATOR, Role.AUDITOR)
KEY_ROLES = (Role.OWNER, Role.APP, Role.READER, Role.AUDITOR)


class Member(AbstractUser):
    id = models.UUIDField(primary_key=True, default=new_id, editable=False)

    class Meta:
        verbose_name = "member"


class Membership(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="memberships")
    member = models.ForeignKey(Member, models.CASCADE, related_name="memberships")
    role = models.TextField(choices=[(role.value, role.label) for role in MEMBER_ROLES])

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "member"], name="one_membership")]

    def __str__(self) -> str:
        return f"{self.member}, {self.role} of {self.tenant}"


class ApiKey(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="keys")
    name = models.TextField()
    role = models.TextField(choices=[(role.value, role.label) for role in KEY_ROLES])
    prefix = models.TextField(help_text="The first characters of the secret, to tell keys apart.")
    digest = models.TextField(unique=True)
    audiences = ArrayField(models.TextField(), default=list, blank=True)
    tenant_scope = models.BooleanField(default=False, help_text="May see every user and case at once.")
    erasure = models.BooleanField(default=False, help_text="May erase.")
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"
