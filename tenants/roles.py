"""The permissions of each role, and the `Actor` that is passed to every action and query."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import Self
from uuid import UUID

from recalld_core.errors import Forbidden
from tenants.models import ApiKey, Membership, Role, Tenant


class Permission(Enum):
    """Each value ends the sentence "This role may not ..."."""

    RECALL = "recall"
    READ = "read sources and cases"
    WHOLE_TENANT = "see every user and case at once"
    FEEDBACK = "give feedback"
    WRITE = "write, withdraw or restore"
    READ_LEARNING = "read reviews, gaps and runs"
    REVIEW = "judge what is stored"
    READ_FEEDS = "read feeds"
    MANAGE_FEEDS = "add, change or fetch feeds"
    HISTORY = "read history and receipts"
    LEDGER = "read the ledger"
    READ_ERASURES = "read erasure receipts"
    ERASE = "erase"
    READ_SETTINGS = "read settings and holds"
    MANAGE = "manage the tenant"


_READS = {
    Permission.RECALL,
    Permission.READ,
    Permission.WHOLE_TENANT,
    Permission.READ_LEARNING,
    Permission.READ_FEEDS,
    Permission.HISTORY,
}
PERMISSIONS: dict[Role, frozenset[Permission]] = {
    Role.OWNER: frozenset(Permission),
    Role.OPERATOR: frozenset(
        {*_READS, Permission.FEEDBACK, Permission.WRITE, Permission.REVIEW, Permission.MANAGE_FEEDS}
    ),
    Role.APP: frozenset({Permission.RECALL, Permission.READ, Permission.FEEDBACK, Permission.WRITE}),
    Role.READER: frozenset({Permission.RECALL, Permission.FEEDBACK}),
    Role.AUDITOR: frozenset({*_READS, Permission.LEDGER, Permission.READ_ERASURES, Permission.READ_SETTINGS}),
    Role.USER: frozenset({Permission.READ, Permission.WRITE}),
}
ROLES_WITH_GRANTED_AUDIENCES = (Role.APP, Role.READER)


class ActorKind(StrEnum):
    KEY = "key"
    MEMBER = "member"
    SYSTEM = "system"
    TOKEN = "token"


@dataclass(frozen=True, kw_only=True)
class Actor:
    tenant: Tenant
    kind: ActorKind
    id: UUID | None
    role: Role
    grants: frozenset[Permission] = frozenset()
    audiences: frozenset[str] | None = None
    """The audiences that this actor may see. None means all audiences."""
    user_id: str | None = None
    """The one user whose memory a user token reaches."""

    @classmethod
    def system(cls, tenant: Tenant, *, key: UUID | None = None) -> Self:
        """Return the actor that the command line and the service's own jobs use. It has the owner's role.

        `key` is the id of the system key on whose behalf the service acts.
        """
        return cls(tenant=tenant, kind=ActorKind.SYSTEM, id=key, role=Role.OWNER)

    @classmethod
    def of_member(cls, membership: Membership) -> Self:
        return cls(
            tenant=membership.tenant,
            kind=ActorKind.MEMBER,
            id=membership.member_id,
            role=Role(membership.role),
        )

    @classmethod
    def of_key(cls, key: ApiKey) -> Self:
        grants = {Permission.WHOLE_TENANT} if key.tenant_scope else set()
        if key.erasure:
            grants |= {Permission.ERASE, Permission.READ_ERASURES}
        return cls(
            tenant=key.tenant,
            kind=ActorKind.KEY,
            id=key.id,
            role=Role(key.role),
            grants=frozenset(grants),
            audiences=frozenset(key.audiences) if key.role in ROLES_WITH_GRANTED_AUDIENCES else None,
        )

    @property
    def label(self) -> str:
        """Return the name under which tenant tables and the ledger record this actor."""
        return f"{self.kind}:{self.id}" if self.id else self.kind.value

    @property
    def is_member(self) -> bool:
        return self.kind is ActorKind.MEMBER

    def may(self, permission: Permission) -> bool:
        return permission in PERMISSIONS[self.role] or permission in self.grants

    def require(self, permission: Permission) -> None:
        if not self.may(permission):
            raise Forbidden(f"The {self.role} role may not {permission.value}.")

    def require_user(self, user_id: str | None) -> None:
        if self.user_id is not None and user_id not in (None, self.user_id):
            raise Forbidden.of_field("user_id", "This token was issued for another user.")

    def require_audiences(self, audiences: Iterable[str], *, field: str) -> None:
        if self.audiences is not None and (missing := set(audiences) - self.audiences - {""}):
            raise Forbidden.of_field(field, f"This key was not granted the audience {min(missing)!r}.")
