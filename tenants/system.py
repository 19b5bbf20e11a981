"""System keys, and what they do: create, list, limit and delete tenants.

A system key is no `Actor`, so no function that reads or writes memory accepts one.
"""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from recalld_core.digests import sha256
from recalld_core.errors import Conflict, NotFound
from recalld_core.idempotency import Idempotency
from recalld_core.listing import matching
from tenants.keys import SHOWN_CHARS, first_key, new_secret, note_use
from tenants.models import SystemKey, Tenant
from tenants.roles import Actor
from tenants.tenants import create_tenant, delete_tenant, limit_storage

PREFIX = "rcs_"


def create_system_key(*, name: str) -> tuple[SystemKey, str]:
    """Create a system key and return it with its secret. Only the command line may call this."""
    secret = new_secret(PREFIX)
    return SystemKey.objects.create(name=name, prefix=secret[:SHOWN_CHARS], digest=sha256(secret)), secret


def revoke_system_key(key_id: UUID) -> bool:
    """Revoke a system key, and return whether it was in use."""
    return bool(SystemKey.objects.filter(id=key_id, revoked_at=None).update(revoked_at=timezone.now()))


def use_system_key(secret: str) -> SystemKey | None:
    key = SystemKey.objects.filter(digest=sha256(secret), revoked_at=None).first()
    if key:
        note_use(key)
    return key


def provision_tenant(
    *, key: SystemKey, name: str, storage_limit: int | None = None, idempotency: Idempotency | None = None
) -> tuple[Tenant, str | None]:
    """Create a tenant, and return it with the secret of its first owner key.

    A repeated request gets no secret, since that would be a key to a tenant that exists.
    """
    # The record is a column of the tenant, because the usual table is kept by tenant.
    request = idempotency and f"{sha256(f'{key.id} {idempotency.key_digest}')} {idempotency.request_digest}"
    if request and (tenant := _made_by(request)):
        return tenant, None
    try:
        with transaction.atomic():
            tenant = create_tenant(name=name, system_key=key.id, request=request or "")
            actor = Actor.system(tenant, key=key.id)
            if storage_limit is not None:
                limit_storage(tenant, to=storage_limit, actor=actor)
            return tenant, first_key(actor)
    except Conflict:
        if request and (tenant := _made_by(request)):  # The same request ran at the same time.
            return tenant, None
        raise


def list_tenants(*, name: str | None = None) -> QuerySet[Tenant]:
    return matching(Tenant.objects.order_by("id"), name=name)


def get_tenant(tenant_id: UUID) -> Tenant:
    tenant = Tenant.objects.filter(id=tenant_id).first()
    if tenant is None:
        raise NotFound("There is no such tenant.")
    return tenant


def remove_tenant(tenant_id: UUID) -> None:
    try:
        delete_tenant(get_tenant(tenant_id))
    except Conflict as refusal:
        if refusal.code != "held":
            raise
        # The refusal quotes each hold's reason, which may name a person.
        raise Conflict("The tenant has a legal hold, which its owner must release.", code="held") from None


def _made_by(request: str) -> Tenant | None:
    tenant = Tenant.objects.filter(request__startswith=request.partition(" ")[0]).first()
    if tenant and tenant.request != request:
        raise Conflict.of_field(
            "Idempotency-Key", "This key was already used for another request.", code="idempotency_key_reused"
        )
    return tenant
