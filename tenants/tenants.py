"""Create, configure, clear and delete tenants."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from graphlib import TopologicalSorter
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import IntegrityError, connections, transaction
from django.db.backends.utils import CursorWrapper
from django.db.models import F

from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import TenantForeignKey, TenantTable
from recalld_core.db.roles import OWNER_ALIAS, owner_connection, tenant_tables
from recalld_core.errors import Conflict, Invalid
from recalld_core.models import LedgerEntry, LedgerHead
from tenants.models import DeletedTenant, StorageTally, Tenant
from tenants.roles import Actor, Permission

NAME = re.compile(r"[A-Za-z0-9_-]{1,63}")


class Hooks:
    """The steps that higher apps add to a tenant's creation and removal, from their `tasks` modules."""

    resolve_embedder: Callable[[str], str]
    """Returns the full id of the embedder with this name, and raises if there is none."""

    def __init__(self) -> None:
        self.removal_checks: list[Callable[[Tenant], None]] = []
        """Each check raises if the tenant must not be cleared or deleted."""


hooks = Hooks()


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise Invalid.of_field("name", "Use up to 63 letters, digits, hyphens and underscores.")


def create_tenant(
    *, name: str, embedder: str | None = None, system_key: UUID | None = None, request: str = ""
) -> Tenant:
    check_name(name)
    embedder = hooks.resolve_embedder(embedder or settings.EMBEDDER)
    tenant = Tenant(name=name, embedder=embedder, request=request)
    try:
        with in_tenant(tenant.id):
            tenant.save()
            LedgerHead.objects.create(hash=ledger.GENESIS)
            ledger.record(ledger.Action.TENANT_CREATED, actor=Actor.system(tenant, key=system_key))
    except IntegrityError:
        raise Conflict.of_field("name", f"There is already a tenant named {name}.") from None
    return tenant


def limit_storage(tenant: Tenant, *, to: int | None, actor: Actor | None = None) -> None:
    """Set the tenant's storage limit in bytes. 0 means no limit, and None means the installation's limit.

    Data that is already stored stays, even if it is over the new limit.
    """
    tenant.own_storage_limit = to
    with in_tenant(tenant.id):
        tenant.save(update_fields=["own_storage_limit"])
        ledger.record(ledger.Action.TENANT_LIMITED, actor=actor or Actor.system(tenant), bytes=to)
        # The tally was not updated while there was no limit.
        StorageTally.objects.filter(tenant=tenant).delete()


def clear_tenant(tenant: Tenant, *, first_at: datetime | None = None) -> None:
    """Delete everything that the tenant remembers. Its keys, members, settings and ledger stay.

    A restore that repeats a clearing gives the time of the first.
    """
    details = {"first_at": first_at} if first_at else {}
    memory = [model for model in tenant_tables() if model not in (LedgerEntry, LedgerHead)]
    with _removing(tenant), transaction.get_connection().cursor() as cursor:
        _delete_rows(cursor, tenant, memory)
        tenant.jobs.all().delete()
        StorageTally.objects.filter(tenant=tenant).delete()
        # Any re-embedding job has just been deleted, so the move to another embedder is over.
        Tenant.objects.filter(id=tenant.id).update(next_embedder="", clearings=F("clearings") + 1)
        ledger.record(ledger.Action.TENANT_CLEARED, actor=Actor.system(tenant), **details)


def delete_tenant(tenant: Tenant) -> None:
    """Delete the tenant with all its rows.

    Only the database's owner can delete ledger entries. A web process leaves them to the daily clean-up.
    """
    tables = [model for model in tenant_tables() if not model.append_only]
    with _removing(tenant), transaction.get_connection().cursor() as cursor:
        # Locking the row first keeps out a job or an invitation that is being added outside `in_tenant`.
        Tenant.objects.select_for_update().get(id=tenant.id).delete()
        _delete_rows(cursor, tenant, tables)
        DeletedTenant.objects.get_or_create(id=tenant.id)
    delete_ledgers([tenant.id])


def delete_ledgers(tenant_ids: Iterable[UUID]) -> None:
    """Delete the ledgers of these deleted tenants, if this process can connect as the database's owner."""
    if OWNER_ALIAS in connections:
        with owner_connection().cursor() as cursor:
            for tenant_id in tenant_ids:
                cursor.execute(f"DELETE FROM {LedgerEntry._meta.db_table} WHERE tenant_id = %s", [tenant_id])


@contextmanager
def _removing(tenant: Tenant) -> Iterator[None]:
    """Open a transaction that has the tenant to itself, unless a legal hold forbids the removal."""
    # The checks run first without the lock, so that a refused removal does not interrupt the tenant's work.
    with in_tenant(tenant.id):
        _check_removal(tenant)
    with in_tenant(tenant.id, exclusive=True):
        _check_removal(tenant)
        yield


def _check_removal(tenant: Tenant) -> None:
    for check in hooks.removal_checks:
        check(tenant)


def _delete_rows(cursor: CursorWrapper, tenant: Tenant, models: Iterable[type[TenantTable]]) -> None:
    targets = {
        model: {field.related_model for field in model._meta.fields if isinstance(field, TenantForeignKey)}
        - {model}
        for model in models
    }
    for model in reversed(list(TopologicalSorter(targets).static_order())):
        cursor.execute(f"DELETE FROM {model._meta.db_table} WHERE tenant_id = %s", [tenant.id])


def change_policy(*, actor: Actor, changes: Mapping[str, Any]) -> Tenant:
    """Change the named settings and return the tenant. The other settings keep their values."""
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        tenant = Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant.id)
        before = asdict(tenant.policy)
        changed = {name: value for name, value in changes.items() if value != before[name]}
        if not changed:
            return tenant
        tenant.policy_changes |= changed
        if tenant.policy.chunk_overlap * 2 > tenant.policy.chunk_tokens:
            raise Invalid.of_field("chunk_overlap", "It can be at most half of chunk_tokens.")
        tenant.save(update_fields=["policy_changes"])
        ledger.record(ledger.Action.SETTINGS_CHANGED, actor=actor, changes=changed)
    return tenant
