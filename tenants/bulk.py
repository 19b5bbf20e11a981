"""Inserting many narrow rows, where model instances would cost more than Postgres does."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import islice, repeat
from uuid import UUID

from django.db import connection
from psycopg.adapt import Transformer

from tenants.isolation import current_tenant
from tenants.models import TenantTable

ROWS_A_STATEMENT = 2_000


def insert_rows(
    model: type[TenantTable],
    columns: Sequence[str],
    rows: Iterable[Sequence[Hashable]],
    *,
    ignore_conflicts: bool = False,
) -> None:
    """By multi-row INSERT: policies refuse COPY."""
    names = ", ".join(map(connection.ops.quote_name, ("tenant_id", *columns)))
    ending = " ON CONFLICT DO NOTHING" if ignore_conflicts else ""
    remaining = iter(rows)
    with connection.cursor() as cursor:
        while some := list(islice(remaining, ROWS_A_STATEMENT)):
            written = [_literals(column) for column in zip(*some, strict=True)]
            values = "), (".join(map(",".join, zip(repeat(f"'{current_tenant()}'"), *written)))
            cursor.execute(f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({values}){ending}")


def _literals(column: Sequence[Hashable]) -> list[str]:
    """psycopg quotes each distinct value once. Binding all of them took as long as storing them."""
    quote = Transformer(connection.connection).as_literal
    # An id without its cast takes the column's type, which is quicker to parse.
    quoted = {
        value: quote(str(value) if isinstance(value, UUID) else value).decode() for value in set(column)
    }
    return [quoted[value] for value in column]


def array(items: Iterable[object]) -> str:
    """An array of ids, numbers, times or vectors, as a value for `insert_rows`. Not for text."""
    return "{" + ",".join(f'"{item}"' for item in items) + "}"
