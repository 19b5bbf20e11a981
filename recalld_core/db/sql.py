"""Run raw SQL with bound values, and insert many rows at once."""

import json
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count, islice, repeat
from operator import attrgetter
from typing import Any, TypeVar
from uuid import UUID

import psycopg
from django.contrib.postgres.fields import ArrayField
from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models.expressions import RawSQL
from psycopg.adapt import Transformer
from psycopg.types.json import Jsonb

from recalld_core.db.isolation import current_tenant
from recalld_core.db.models import TenantModel, TenantTable

_Model = TypeVar("_Model", bound=models.Model)

_PLACEHOLDER = re.compile(r"%\((\w+)\)s")

ROWS_A_STATEMENT = 2_000


def fetch(sql: str, values: Mapping[str, Any] | Sequence[Any]) -> list[tuple[Any, ...]]:
    """The server binds the values, so one whose type it cannot infer needs a cast."""
    with _cursor(psycopg.Cursor) as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchall())


def columns(model: type[models.Model], *, alias: str) -> str:
    """What to select for `instance`."""
    return ", ".join(
        f'{alias}."{field.column}"{"::json" if isinstance(field, models.JSONField) else ""}'
        for field in model._meta.concrete_fields
    )


def instance(model: type[_Model], row: Iterator[Any]) -> _Model:
    """It takes its `columns` off the front of the row."""
    names = [field.attname for field in model._meta.concrete_fields]
    return model.from_db(DEFAULT_DB_ALIAS, names, list(islice(row, len(names))))


def insert(rows: Sequence[TenantTable]) -> None:
    """Rows of one model, whose values psycopg must know as they are."""
    if not rows:
        return
    model = type(rows[0])
    values = [
        Jsonb(value) if isinstance(field, models.JSONField) else value
        for row in rows
        for field in model._meta.concrete_fields
        for value in [getattr(row, field.attname)]
    ]
    with _cursor(psycopg.RawCursor) as cursor:
        cursor.execute(_insert_sql(model, len(rows)), values)


@cache
def _insert_sql(model: type[TenantTable], rows: int) -> str:
    names, places = [f'"{field.column}"' for field in model._meta.concrete_fields], count(1)
    values = "), (".join(", ".join(f"${next(places)}" for _ in names) for _ in range(rows))
    return f"INSERT INTO {model._meta.db_table} ({', '.join(names)}) VALUES ({values})"


def _cursor(kind: type[psycopg.Cursor[Any]]) -> Any:
    """Inside Django's wrapper, which translates the errors. `connection.cursor()` binds on the client."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    database.close_if_health_check_failed()
    database.ensure_connection()
    with database.wrap_database_errors:
        return database._prepare_cursor(kind(database.connection))


class Bindings:
    """Keep values out of the text: each distinct text is prepared and planned anew."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {"tenant": current_tenant()}

    def __call__(self, value: Any) -> str:
        """The placeholder that stands for `value`."""
        name = f"p{len(self.values)}"
        self.values[name] = value
        return f"%({name})s"

    def ids(self, ids: Iterable[UUID]) -> str:
        """The same for an array of ids, in a fifth of the time that psycopg takes over a list."""
        return f"{self('{' + ','.join([each.hex for each in ids]) + '}')}::uuid[]"

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return fetch(sql, self.values)

    def subquery(self, sql: str) -> RawSQL:
        """For use in a queryset."""
        values = [self.values[name] for name in _PLACEHOLDER.findall(sql)]
        return RawSQL(_PLACEHOLDER.sub("%s", sql), values)


def row_of(name: str, row_id: str) -> str:
    """A FROM item, `name`, that looks one row up by its key. A join might scan on stale statistics."""
    return f"""LATERAL (
        SELECT * FROM recall_{name} WHERE tenant_id = %(tenant)s AND id = {row_id} OFFSET 0
    ) {name}"""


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
