"""Which tenant the code is working for. The ORM and the database's policies both go by it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

from django.db import connection, transaction

TENANT_SETTING = "recalld.tenant"

_current: ContextVar[UUID | None] = ContextVar("tenant", default=None)


class IsolationError(RuntimeError):
    """A mistake in our own code, never a caller's."""


def current_tenant() -> UUID:
    tenant_id = _current.get()
    if tenant_id is None:
        raise IsolationError("Tenant data is reached only inside `with in_tenant(id):`.")
    return tenant_id


@contextmanager
def in_tenant(tenant_id: UUID, *, snapshot: bool = False) -> Iterator[None]:
    """One transaction that sees one tenant. Nested in another, it joins that one.

    With `snapshot`, all its statements see the database at the same moment.
    """
    if (outer := _current.get()) is not None:
        if outer != tenant_id:
            raise IsolationError("One transaction cannot work for two tenants.")
        yield
        return
    isolation = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; " if snapshot else ""
    token = _current.set(tenant_id)
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            # A statement, not set_config(): Citus passes only SET LOCAL on to its workers.
            cursor.execute(f"{isolation}SET LOCAL {TENANT_SETTING} = %s", [str(tenant_id)])
            yield
    finally:
        _current.reset(token)
