"""Which tenant the code is working for. The ORM and the database's policies both go by it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, cast
from uuid import UUID

from django.db import connection

if TYPE_CHECKING:
    from tenants.backend.base import DatabaseWrapper

TENANT_SETTING = "recalld.tenant"

_SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
# A plan that was made while a table was small would go on scanning it once it is large, and one for a
# large table looks costly enough to be compiled for each execution.
_FIXED_PLANS = (
    "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; "
)

_current: ContextVar[UUID | None] = ContextVar("tenant", default=None)


class IsolationError(RuntimeError):
    """A mistake in our own code, never a caller's."""


def current_tenant() -> UUID:
    tenant_id = _current.get()
    if tenant_id is None:
        raise IsolationError("Tenant data is reached only inside `with in_tenant(id):`.")
    return tenant_id


@contextmanager
def in_tenant(tenant_id: UUID, *, snapshot: bool = False, fixed_plans: bool = False) -> Iterator[None]:
    """One transaction that sees one tenant. Nested in another, it joins that one.

    With `snapshot`, all its statements see the database at the same moment.
    With `fixed_plans`, a prepared statement is planned once, and not again for each tenant's values.
    """
    if (outer := _current.get()) is not None:
        if outer != tenant_id:
            raise IsolationError("One transaction cannot work for two tenants.")
        yield
        return
    database = cast("DatabaseWrapper", connection)
    # Citus picks the shard as it plans, so there a plan must be made for the tenant's value.
    modes = (_SNAPSHOT if snapshot else "") + (
        _FIXED_PLANS if fixed_plans and not database.is_sharded() else ""
    )
    token = _current.set(tenant_id)
    try:
        # A statement, not set_config(): Citus passes only SET LOCAL on to its workers.
        opening = f"{modes}SET LOCAL {TENANT_SETTING} = '{UUID(str(tenant_id))}'"
        with database.transaction_opening_with(opening):
            yield
    finally:
        _current.reset(token)
