"""The tables that say whose memory something is.

A caller's id is stored once here, and referred to elsewhere.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from django.db import models
from django.utils import timezone

from recalld_core.db.models import TenantForeignKey, TenantModel

NOBODY = UUID(int=0)
"""Shared sources have this as their `home`. Any other source's home is its case's id, or else its user's."""

STAFF = "staff"
JOINER = " & "


@dataclass(frozen=True, kw_only=True)
class ScopeKey:
    """Identifies a scope by the caller's own user id, case id and audience."""

    user_id: str | None = None
    case_id: str | None = None
    audience: str | None = None

    @property
    def owners(self) -> tuple[str | None, str | None]:
        return self.user_id, self.case_id

    @property
    def is_shared(self) -> bool:
        return self.user_id is None and self.case_id is None


class EndUser(TenantModel):
    external_id = models.TextField()
    time_zone = models.TextField(blank=True, default="", help_text="An IANA name, or blank if it is unknown.")

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "external_id"], name="one_user")]


class Case(TenantModel):
    external_id = models.TextField()
    title = models.TextField(blank=True)
    status = models.TextField(default="open")
    metadata = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)
    last_turn_at = models.DateTimeField(null=True, help_text="When its latest turn was recorded.")

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "external_id"], name="one_case")]


class Session(TenantModel):
    """One conversation. It belongs to its case if it has one, and otherwise to its user."""

    external_id = models.TextField()
    user = TenantForeignKey(EndUser, null=True, related_name="sessions")
    case = TenantForeignKey(Case, null=True, related_name="sessions")
    turn_count = models.IntegerField(default=0)

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["tenant_id", "external_id", "user", "case"], nulls_distinct=False, name="one_session"
            )
        ]


class Scope(TenantModel):
    """A combination of user, case and audience, which decides who may see a source.

    Every search filters on it.
    """

    user = TenantForeignKey(EndUser, null=True, cascade=False, related_name="scopes")
    case = TenantForeignKey(Case, null=True, cascade=False, related_name="scopes")
    audience = models.TextField(blank=True)

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["tenant_id", "user", "case", "audience"], nulls_distinct=False, name="one_scope"
            )
        ]
        indexes = [models.Index(fields=["tenant_id", "case"], name="scopes_of_case")]

    @property
    def address(self) -> ScopeKey:
        return ScopeKey(
            user_id=self.user.external_id if self.user else None,
            case_id=self.case.external_id if self.case else None,
            audience=self.audience or None,
        )


def names_in(audience: str | None) -> frozenset[str]:
    """Return the audiences that a reader must have, all of them, to see a source with this audience."""
    return frozenset(audience.split(JOINER)) if audience else frozenset()


def joined(names: Iterable[str]) -> str | None:
    return JOINER.join(sorted(set(names))) or None
