"""Tenants, their members and their API keys."""

from axes.utils import reset as lift_lockouts
from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

import recalld_core.models  # noqa: F401 - Django finds the core's tables through this app
from recalld_core.db.models import new_id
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
    requires_second_factor = models.BooleanField(default=False, db_default=False)
    request = models.TextField(
        blank=True,
        default="",
        db_default="",
        db_index=True,
        help_text="The digests of the idempotency key and of the request that created it.",
    )

    def __str__(self) -> str:
        return self.name

    @property
    def policy(self) -> Policy:
        return Policy(**self.policy_changes)

    @property
    def storage_limit(self) -> int:
        """Return the bytes that this tenant may store. 0 means no limit."""
        return settings.LIMITS.tenant_bytes if self.own_storage_limit is None else self.own_storage_limit


class StorageTally(models.Model):
    """The bytes that a tenant with a storage limit held at the last count, plus what it has written since."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True, related_name="+")
    bytes = models.BigIntegerField()
    counted_at = models.DateTimeField()


class DeletedTenant(models.Model):
    """The id of a deleted tenant, which is kept so that a restore can delete the tenant again."""

    id = models.UUIDField(primary_key=True)
    deleted_at = models.DateTimeField(default=timezone.now)


class Role(models.TextChoices):
    OWNER = "owner"
    OPERATOR = "operator"
    APP = "app"
    READER = "reader"
    AUDITOR = "auditor"
    USER = "user"
    """Only a user token has this role."""


MEMBER_ROLES = (Role.OWNER, Role.OPERATOR, Role.AUDITOR)
KEY_ROLES = (Role.OWNER, Role.APP, Role.READER, Role.AUDITOR)


class Member(AbstractUser):
    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    time_zone = models.TextField(blank=True, default="", db_default="")

    class Meta:
        verbose_name = "member"

    def set_password(self, raw_password: str | None) -> None:
        """Set the password, and lift any lockout that wrong passwords have caused."""
        super().set_password(raw_password)
        if not self._state.adding:
            lift_lockouts(username=self.username)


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
    created_by = models.TextField(default="system", db_default="system", help_text="An actor's label.")
    last_used_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"


class SystemKey(models.Model):
    """A key of the installation, which manages tenants and belongs to none."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    name = models.TextField()
    prefix = models.TextField(help_text="The first characters of the secret, to tell keys apart.")
    digest = models.TextField(unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"

    @property
    def label(self) -> str:
        return f"system:{self.id}"
