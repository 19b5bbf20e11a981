"""Run statements as the database's owner. Row-level security does not apply, so each must name its tenant."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db import transaction

from recalld_core.db.roles import OWNER_ALIAS, owner_connection

IN_SCOPE = "tenant_id = %(tenant)s AND scope_id = %(scope)s"


@dataclass(frozen=True, kw_only=True)
class IndexedScope:
    tenant_id: UUID
    scope_id: UUID
    embedder: str

    def run(self, sql: str, **values: Any) -> list[tuple[Any, ...]]:
        return run(sql, tenant=self.tenant_id, scope=self.scope_id, embedder=self.embedder, **values)


def run(sql: str, **values: Any) -> list[tuple[Any, ...]]:
    with owner_connection().cursor() as cursor:
        cursor.execute(sql, values or None)
        return list(cursor.fetchall()) if cursor.description else []


@contextmanager
def giving_way() -> Iterator[None]:
    """Open a transaction that quickly gives up on a lock, so that it never deadlocks with an erasure."""
    with transaction.atomic(using=OWNER_ALIAS):
        run("SET LOCAL lock_timeout = '200ms'")
        yield
