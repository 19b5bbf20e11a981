"""Inserting many rows, where `bulk_create` would cost several times what Postgres does."""

import json
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import islice, repeat
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db import connection, models
from psycopg.adapt import Transformer

from tenants.isolation import current_tenant
from tenants.models import TenantModel, TenantTable

ROWS_A_STATEMENT = 2_000


def insert_rows(
    model: type[TenantTable],
    columns: Sequence[str],
    rows: Iterable[Sequence[Hashable]],
    *,
    ignore_conflicts: bool = False,
) -> None:
    """By multi-row INSERT: policies refuse COPY."""
    _insert(model, columns, rows, ending="ON CONFLICT DO NOTHING" if ignore_conflicts else "")


def insert_all(instances: Collection[TenantModel], *, or_update: Sequence[str] = ()) -> None:
    """Instances of one model, with plain values. One that is stored already has `or_update` changed."""
    changes = ", ".join(
        f"{column} = excluded.{column}" for column in map(connection.ops.quote_name, or_update)
    )
    _insert_instances(instances, ending=changes and f"ON CONFLICT (tenant_id, id) DO UPDATE SET {changes}")


def insert_unless_taken(instances: Collection[TenantModel]) -> set[UUID]:
    """Gives the ids of those that no unique constraint kept out."""
    return {
        row_id for (row_id,) in _insert_instances(instances, ending="ON CONFLICT DO NOTHING RETURNING id")
    }


def array(items: Iterable[object]) -> str:
    """An array of ids, numbers, times or vectors, as a value for `insert_rows`. Not for text."""
    return "{" + ",".join(f'"{item}"' for item in items) + "}"


def _insert_instances(instances: Collection[TenantModel], *, ending: str) -> list[tuple[Any, ...]]:
    if not instances:
        return []
    model = type(next(iter(instances)))
    fields = [field for field in model._meta.local_fields if field.name != "tenant_id"]
    columns = [_hashable(field, map(attrgetter(field.attname), instances)) for field in fields]
    return _insert(model, [field.attname for field in fields], zip(*columns, strict=True), ending=ending)


def _hashable(field: "models.Field[Any, Any]", values: Iterable[Any]) -> Iterable[Hashable]:
    if isinstance(field, models.JSONField):
        return (None if value is None else json.dumps(value) for value in values)
    return map(tuple, values) if isinstance(field, ArrayField) else values


def _insert(
    model: type[TenantTable], columns: Sequence[str], rows: Iterable[Sequence[Hashable]], *, ending: str
) -> list[tuple[Any, ...]]:
    names = ", ".join(map(connection.ops.quote_name, ("tenant_id", *columns)))
    remaining, returned = iter(rows), []
    with connection.cursor() as cursor:
        while some := list(islice(remaining, ROWS_A_STATEMENT)):
            written = [_literals(column) for column in zip(*some, strict=True)]
            values = "), (".join(map(",".join, zip(repeat(f"'{current_tenant()}'"), *written)))
            cursor.execute(f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({values}) {ending}")
            if cursor.description:
                returned += cursor.fetchall()
    return returned


def _literals(column: Sequence[Hashable]) -> list[str]:
    """psycopg quotes each distinct value once. Binding all of them took as long as storing them."""
    quote = Transformer(connection.connection).as_literal

    def literal(value: Hashable) -> str:
        if isinstance(value, UUID):  # without its cast it takes the column's type, which is quicker to parse
            return f"'{value.hex}'"
        return quote(list(value) if isinstance(value, tuple) else value).decode()

    quoted = {value: literal(value) for value in set(column)}
    return list(map(quoted.__getitem__, column))
