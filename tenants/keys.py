"""Create, revoke and look up API keys."""

import secrets
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from recalld_core import ledger
from recalld_core.db import sql
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import sha256
from recalld_core.errors import Conflict, Invalid, NotFound
from tenants.models import KEY_ROLES, ApiKey, Member, Role, SystemKey, Tenant
from tenants.roles import ROLES_WITH_GRANTED_AUDIENCES, Actor, ActorKind, Permission

PREFIX = "rcd_"
SHOWN_CHARS = 10
LAST_USE_PRECISION = timedelta(minutes=5)

# This runs for every request, so that a revocation or a new policy applies at once in every process.
_KEY_WITH_TENANT = f"""
    SELECT {sql.columns(ApiKey, alias="key")}, {sql.columns(Tenant, alias="tenant")}
    FROM tenants_apikey key JOIN tenants_tenant tenant ON tenant.id = key.tenant_id
    WHERE key.digest = $1 AND key.revoked_at IS NULL
"""


def create_key(
    *,
    actor: Actor,
    name: str,
    role: str,
    audiences: Sequence[str] = (),
    tenant_scope: bool = False,
    erasure: bool = False,
) -> tuple[ApiKey, str]:
    """Create a key and return it with its secret. Only the secret's digest is stored."""
    actor.require(Permission.MANAGE)
    if role not in KEY_ROLES:
        raise Invalid.of_field("role", f"A key's role is one of {', '.join(KEY_ROLES)}.")
    if audiences and role not in ROLES_WITH_GRANTED_AUDIENCES:
        raise Invalid.of_field("audiences", f"The {role} role has every audience already.")
    if (tenant_scope or erasure) and role != Role.APP:
        raise Invalid.of_field("role", "The tenant scope and erasure are granted to app keys only.")
    secret = new_secret(PREFIX)
    with in_tenant(actor.tenant.id):
        key = ApiKey.objects.create(
            tenant=actor.tenant,
            name=name,
            role=role,
            prefix=secret[:SHOWN_CHARS],
            digest=sha256(secret),  # A secret of 256 random bits needs no slow hash.
            audiences=sorted(set(audiences)),
            tenant_scope=tenant_scope,
            erasure=erasure,
            created_by=actor.label,
        )
        ledger.record(ledger.Action.KEY_CREATED, actor=actor, key=key.id, role=role)
    return key, secret


def first_key(actor: Actor) -> str:
    """Create a new tenant's owner key, and return its secret."""
    return create_key(actor=actor, name="first key", role=Role.OWNER)[1]


def new_secret(prefix: str) -> str:
    return prefix + secrets.token_urlsafe(32)


def list_keys(*, actor: Actor) -> QuerySet[ApiKey]:
    actor.require(Permission.MANAGE)
    return actor.tenant.keys.order_by("id")


def get_key(*, actor: Actor, key_id: UUID) -> ApiKey:
    key = list_keys(actor=actor).filter(id=key_id).first()
    if key is None:
        raise NotFound("There is no such key.")
    return key


def revoke_key(*, actor: Actor, key: ApiKey) -> None:
    actor.require(Permission.MANAGE)
    if key.tenant_id != actor.tenant.id:
        raise NotFound("There is no such key.")
    with in_tenant(actor.tenant.id):
        if ApiKey.objects.filter(id=key.id, revoked_at=None).update(revoked_at=timezone.now()):
            ledger.record(ledger.Action.KEY_REVOKED, actor=actor, key=key.id)
            refuse_lockout(actor)


def refuse_lockout(actor: Actor) -> None:
    """Undo a key's change if it leaves the tenant with no owner, since no route could give it another.

    Call this after appending to the ledger, whose lock makes concurrent changes take turns.
    """
    keys = actor.tenant.keys.filter(role=Role.OWNER, revoked_at=None)
    members = actor.tenant.memberships.filter(role=Role.OWNER, member__is_active=True)
    if actor.kind is ActorKind.KEY and not keys.exists() and not members.exists():
        raise Conflict(
            "This would leave the tenant with no owner and no owner key. Make another owner key first.",
            code="last_owner",
        )


def keys_made_by(member: Member, *, tenant: Tenant) -> QuerySet[ApiKey]:
    """Find the keys that this member made, and those that were made with them in turn, oldest first."""
    found: list[UUID] = []
    makers = [f"{ActorKind.MEMBER}:{member.id}"]
    while made := list(tenant.keys.filter(created_by__in=makers).values_list("id", flat=True)):
        found += made
        makers = [f"{ActorKind.KEY}:{key_id}" for key_id in made]
    return tenant.keys.filter(id__in=found).order_by("id")


def use_key(secret: str) -> Actor | None:
    """Return the actor for this secret, or None if the key is unknown or revoked."""
    rows = sql.fetch(_KEY_WITH_TENANT, [sha256(secret)])
    if not rows:
        return None
    row = iter(rows[0])
    key = sql.instance(ApiKey, row)
    key.tenant = sql.instance(Tenant, row)
    note_use(key)
    return Actor.of_key(key)


def note_use(key: ApiKey | SystemKey) -> None:
    now = timezone.now()
    if key.last_used_at is None or now - key.last_used_at > LAST_USE_PRECISION:
        type(key).objects.filter(id=key.id).update(last_used_at=now)
