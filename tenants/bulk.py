"""Inserting many narrow rows, where model instances would cost more than Postgres does."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from django.db import connection

from tenants.isolation import current_tenant
from tenants.models import TenantTable

ROWS_A_STATEMENT = 2_000


def insert_rows(
    model: type[TenantTable],
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    *,
    ignore_conflicts: bool = False,
) -> None:
    """By multi-row INSERT: policies refuse COPY."""
    names = ", ".join(map(connection.ops.quote_name, ("tenant_id", *columns)))
    placeholders = f"('{current_tenant()}'{', %s' * len(columns)})"
    ending = " ON CONFLICT DO NOTHING" if ignore_conflicts else ""
    remaining = iter(rows)
    with connection.cursor() as cursor:
        while some := list(islice(remaining, ROWS_A_STATEMENT)):
            values = ", ".join([placeholders] * len(some))
            cursor.execute(
                f"INSERT INTO {model._meta.db_table} ({names}) VALUES {values}{ending}",
                [value for row in some for value in row],
            )
