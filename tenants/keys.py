"""Create, revoke and look up API keys."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from recalld_core import ledger
from recalld_core.db import sql
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import sha256
from recalld_core.errors import Invalid, NotFound
from recalld_core.models import LedgerEntry
from tenants.models import KEY_ROLES, ApiKey, Member, Role, Tenant
from tenants.roles import ROLES_WITH_GRANTED_AUDIENCES, Actor, ActorKind, Permission

PREFIX = "rcd_"
SHOWN_CHARS = 10
LAST_USE_PRECISION = timedelta(minutes=5)

# This runs for every request, so that a revocation or a new policy applies at once in every process.
_KEY_WITH_TENANT = f"""
    SELECT {sql.columns(ApiKey, alias="key")}, {sql.columns(Tenant, alias="tenant")}
    FROM tenants_apikey key JOIN tenants_tenant tenant ON tenant.id = key.tenant_id
    WHERE key.digest = %s AND key.revoked_at IS NULL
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
    secret = PREFIX + secrets.token_urlsafe(32)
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
        )
        ledger.record(ledger.Action.KEY_CREATED, actor=actor, key=key.id, role=role)
    return key, secret


def revoke_key(*, actor: Actor, key: ApiKey) -> None:
    actor.require(Permission.MANAGE)
    if key.tenant_id != actor.tenant.id:
        raise NotFound("There is no such key.")
    with in_tenant(actor.tenant.id):
        if ApiKey.objects.filter(id=key.id, revoked_at=None).update(revoked_at=timezone.now()):
            ledger.record(ledger.Action.KEY_REVOKED, actor=actor, key=key.id)


def keys_made_by(member: Member, *, tenant: Tenant) -> QuerySet[ApiKey]:
    """Find the keys that the ledger says this member created, oldest first."""
    with in_tenant(tenant.id):
        entries = LedgerEntry.objects.filter(
            action=ledger.Action.KEY_CREATED, actor=f"{ActorKind.MEMBER}:{member.id}"
        )
        key_ids = [details["key"] for details in entries.values_list("details", flat=True)]
    return tenant.keys.filter(id__in=key_ids).order_by("id")


def use_key(secret: str) -> Actor | None:
    """Return the actor for this secret, or None if the key is unknown or revoked."""
    rows = sql.fetch(_KEY_WITH_TENANT, [sha256(secret)])
    if not rows:
        return None
    row = iter(rows[0])
    key = sql.instance(ApiKey, row)
    key.tenant = sql.instance(Tenant, row)
    now = timezone.now()
    if key.last_used_at is None or now - key.last_used_at > LAST_USE_PRECISION:
        ApiKey.objects.filter(id=key.id).update(last_used_at=now)
    return Actor.of_key(key)
