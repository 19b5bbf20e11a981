"""Track which tenant the code is working for. Both the ORM and row-level security filter by that tenant."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, cast
from uuid import UUID

from django.db import connection

from recalld_core.errors import TenantCleared, TenantDeleted, TenantLocked

if TYPE_CHECKING:
    from recalld_core.db.backend.base import DatabaseWrapper

TENANT_SETTING = "recalld.tenant"

_SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
# A plan that was made while a table was small would go on scanning it once it is large, and one for a
# large table looks costly enough to be compiled for each execution.
_FIXED_PLANS = (
    "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; "
)
# Every transaction shares its tenant's lock, which a clearing or a deletion takes for itself. The others
# never wait for it: they would hold a web thread, and read from a snapshot that was taken before the wait.
_SHARE_LOCK = "SELECT pg_try_advisory_xact_lock_shared(hashtextextended('tenant {id}', 0)); "
_TAKE_LOCK = "SELECT true FROM pg_advisory_xact_lock(hashtextextended('tenant {id}', 0)); "
# This is a statement of its own, so that it sees what was committed before the lock was granted.
_STATE = """
    SELECT coalesce(
        (SELECT clearings FROM tenants_tenant WHERE id = {id}),
        (SELECT -1 FROM tenants_deletedtenant WHERE id = {id}),
        0
    )
"""
_DELETED = -1

# This opens a transaction that commits before we can read its answer. So it leaves the tenant unset if
# `in_tenant` would have refused, and the policy then refuses whatever follows.
_TRY_LOCK = "SELECT pg_try_advisory_xact_lock_shared(hashtextextended('tenant ' || %(id)s::uuid, 0))"
_OPEN = f"""
    SELECT admitted, clearings,
        set_config('{TENANT_SETTING}', CASE
            WHEN admitted AND clearings <> {_DELETED} AND clearings = coalesce(%(seen)s::int, clearings)
            THEN %(id)s::uuid::text ELSE ''
        END, true),
        set_config('transaction_read_only', %(read_only)s, true),
        set_config('plan_cache_mode', 'force_generic_plan', true),
        set_config('enable_seqscan', 'off', true),
        set_config('jit', 'off', true)
    FROM (SELECT ({_TRY_LOCK}), ({_STATE.format(id="%(id)s::uuid")}) OFFSET 0) tenant (admitted, clearings)
"""

_current: ContextVar[UUID | None] = ContextVar("tenant", default=None)
_autocommitting: ContextVar[UUID | None] = ContextVar("autocommit", default=None)
_has_snapshot: ContextVar[bool] = ContextVar("snapshot", default=False)
_clearings_seen: ContextVar[dict[UUID, int] | None] = ContextVar("clearings", default=None)


class IsolationError(RuntimeError):
    """Our own code has misused tenant isolation. No request can cause this error."""


def current_tenant() -> UUID:
    tenant_id = _current.get()
    if tenant_id is None:
        raise IsolationError("Tenant data is reached only inside `with in_tenant(id):`.")
    return tenant_id


@contextmanager
def in_tenant(
    tenant_id: UUID,
    *,
    snapshot: bool = False,
    may_join: bool = False,
    fixed_plans: bool = False,
    exclusive: bool = False,
) -> Iterator[None]:
    """Open a transaction that sees only this tenant, or join the one that is already open for it.

    With `snapshot`, all its statements see the database at the same moment. An open transaction that
    has no snapshot cannot give that, so joining one is an error unless the caller passes `may_join`.
    With `fixed_plans`, a prepared statement is planned once, and not again for each tenant's values.
    With `exclusive`, it waits for the tenant's other transactions to end, and new ones are refused meanwhile.
    """
    if (outer := _current.get()) is not None:
        if outer != tenant_id:
            raise IsolationError("One transaction cannot work for two tenants.")
        if snapshot and not may_join and not _has_snapshot.get():
            raise IsolationError("A snapshot cannot be taken inside a transaction that began without one.")
        yield
        return
    database = cast("DatabaseWrapper", connection)
    # Citus picks the shard as it plans, so there a plan must be made for the tenant's value.
    modes = (_SNAPSHOT if snapshot else "") + (
        _FIXED_PLANS if fixed_plans and not database.is_sharded() else ""
    )
    token = _current.set(tenant_id)
    _has_snapshot.set(snapshot)
    try:
        # This uses SET LOCAL rather than set_config(), because Citus passes only SET LOCAL on to its workers.
        opening = f"{modes}SET LOCAL {TENANT_SETTING} = '{{id}}'; "
        opening += (_TAKE_LOCK if exclusive else _SHARE_LOCK) + _STATE.format(id="'{id}'")
        with database.transaction_opening_with(opening.format(id=UUID(str(tenant_id)))) as (admitted, state):
            refuse_if_removed(tenant_id, admitted=admitted, clearings=state)
            yield
    finally:
        _current.reset(token)


@contextmanager
def autocommit_in_tenant(tenant_id: UUID) -> Iterator[None]:
    """Work for this tenant without holding a transaction open, which saves two round trips for each.

    Each call of `sql.run` or `Bindings.fetch` is then a transaction of its own, unless one is open. The ORM
    still needs `in_tenant`.
    """
    if _current.get() not in (None, tenant_id):
        raise IsolationError("One transaction cannot work for two tenants.")
    token = _autocommitting.set(tenant_id)
    try:
        yield
    finally:
        _autocommitting.reset(token)


def autocommitting_tenant() -> UUID | None:
    """Return the tenant of `autocommit_in_tenant`, unless a transaction is open for a tenant."""
    return None if _current.get() else _autocommitting.get()


def statement_tenant() -> UUID:
    """Return the tenant for which a raw statement would run now."""
    return _current.get() or _autocommitting.get() or current_tenant()


def opening_statements(tenant_id: UUID, *, writes: bool) -> list[tuple[str, dict[str, object]]]:
    """Return what opens a transaction of one round trip. The last one's row is for `refuse_if_removed`."""
    seen = (_clearings_seen.get() or {}).get(tenant_id)
    values: dict[str, object] = {"id": tenant_id, "seen": seen, "read_only": "off" if writes else "on"}
    # A write must see a clearing that was committed just before the lock was granted.
    return [(statement, values) for statement in ((_TRY_LOCK, _OPEN) if writes else (_OPEN,))]


@contextmanager
def unit_of_work(clearings: Mapping[UUID, int] | None = None) -> Iterator[None]:
    """Mark a request or a job's slice, so that its later transactions fail if the tenant is cleared midway.

    Without this, the work could write back what it had read before the clearing. `clearings` maps a tenant to
    the number of clearings that the caller has already seen.
    """
    token = _clearings_seen.set(dict(clearings or {}))
    try:
        yield
    finally:
        _clearings_seen.reset(token)


def refuse_if_removed(tenant_id: UUID, *, admitted: bool, clearings: int) -> None:
    if clearings == _DELETED:
        raise TenantDeleted("This tenant has been deleted.")
    if not admitted:
        raise TenantLocked("This tenant is being cleared or deleted. Try again shortly.")
    seen = _clearings_seen.get()
    if seen is not None and seen.setdefault(tenant_id, clearings) != clearings:
        raise TenantCleared("This tenant's memory was cleared while the request ran. Nothing of it was kept.")
