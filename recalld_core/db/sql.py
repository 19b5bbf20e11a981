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
    """Run a prepared statement and return its rows. A value whose type Postgres cannot infer needs a cast."""
    with _cursor(psycopg.Cursor) as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchall())


def columns(model: type[models.Model], *, alias: str) -> str:
    """Return the SELECT list from which `instance` can build an instance of the model."""
    return ", ".join(
        f'{alias}."{field.column}"{"::json" if isinstance(field, models.JSONField) else ""}'
        for field in model._meta.concrete_fields
    )


def instance(model: type[_Model], row: Iterator[Any]) -> _Model:
    """Build an instance of the model, consuming the values of its `columns` from the front of the row."""
    names = [field.attname for field in model._meta.concrete_fields]
    return model.from_db(DEFAULT_DB_ALIAS, names, list(islice(row, len(names))))


class Bindings:
    """Collects a statement's values apart from its text, since each distinct text is planned again."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {"tenant": current_tenant()}

    def __call__(self, value: Any) -> str:
        """Bind the value and return its placeholder."""
        name = f"p{len(self.values)}"
        self.values[name] = value
        return f"%({name})s"

    def ids(self, ids: Iterable[UUID]) -> str:
        """Bind an array of ids and return its placeholder. This is five times quicker than binding a list."""
        return f"{self('{' + ','.join([each.hex for each in ids]) + '}')}::uuid[]"

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return fetch(sql, self.values)

    def subquery(self, sql: str) -> RawSQL:
        """Wrap the SQL and its bound values for use inside a queryset."""
        values = [self.values[name] for name in _PLACEHOLDER.findall(sql)]
        return RawSQL(_PLACEHOLDER.sub("%s", sql), values)


def row_of(name: str, row_id: str) -> str:
    """Return a FROM item that looks up one row by its key. A join might scan when statistics are stale."""
    return f"""LATERAL (
        SELECT * FROM recall_{name} WHERE tenant_id = %(tenant)s AND id = {row_id} OFFSET 0
    ) {name}"""


def insert(instances: Sequence[TenantTable]) -> None:
    """Insert a few instances of one model by a prepared statement with bound values.

    This is the quickest way for a receipt, and the only one that does not inflate a file's bytes.
    Each value must be of a type that psycopg can bind as it is.
    """
    if not instances:
        return
    model = type(instances[0])
    values = [
        Jsonb(value) if isinstance(field, models.JSONField) else value
        for row in instances
        for field in model._meta.concrete_fields
        for value in [getattr(row, field.attname)]
    ]
    with _cursor(psycopg.RawCursor) as cursor:
        cursor.execute(_insert_sql(model, len(instances)), values)


def insert_all(
    instances: Collection[TenantModel], *, or_update: Sequence[str] = (), ignore_conflicts: bool = False
) -> set[UUID]:
    """Insert many instances of one model, and return the ids of the rows that were written.

    An instance that is already stored has its `or_update` columns changed. With `ignore_conflicts`, an
    instance that a unique constraint refuses is skipped.
    """
    if not instances:
        return set()
    model = type(next(iter(instances)))
    fields = [field for field in model._meta.local_fields if field.name != "tenant_id"]
    values = [_hashable(field, map(attrgetter(field.attname), instances)) for field in fields]
    if ignore_conflicts:
        ending = "ON CONFLICT DO NOTHING RETURNING id"
    elif or_update:
        changes = ", ".join(f'"{column}" = excluded."{column}"' for column in or_update)
        ending = f"ON CONFLICT (tenant_id, id) DO UPDATE SET {changes}"
    else:
        ending = ""
    returned = _insert(model, [field.attname for field in fields], zip(*values, strict=True), ending=ending)
    return {row_id for (row_id,) in returned} if ignore_conflicts else {each.id for each in instances}


def insert_rows(
    model: type[TenantTable],
    columns: Sequence[str],
    rows: Iterable[Sequence[Hashable]],
    *,
    ignore_conflicts: bool = False,
) -> None:
    """Insert many rows from tuples, which saves making a model instance for each posting or vector."""
    _insert(model, columns, rows, ending="ON CONFLICT DO NOTHING" if ignore_conflicts else "")


def array(items: Iterable[object]) -> str:
    """Format ids, numbers, times or vectors as an array for `insert_rows`. Text would not be escaped."""
    return "{" + ",".join(f'"{item}"' for item in items) + "}"


@cache
def _insert_sql(model: type[TenantTable], rows: int) -> str:
    names, places = [f'"{field.column}"' for field in model._meta.concrete_fields], count(1)
    values = "), (".join(", ".join(f"${next(places)}" for _ in names) for _ in range(rows))
    return f"INSERT INTO {model._meta.db_table} ({', '.join(names)}) VALUES ({values})"


def _cursor(kind: type[psycopg.Cursor[Any]]) -> Any:
    """Return a cursor that binds on the server, inside Django's wrapper, which translates its errors."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    database.close_if_health_check_failed()
    database.ensure_connection()
    with database.wrap_database_errors:
        return database._prepare_cursor(kind(database.connection))


def _hashable(field: "models.Field[Any, Any]", values: Iterable[Any]) -> Iterable[Hashable]:
    if isinstance(field, models.JSONField):
        return (None if value is None else json.dumps(value) for value in values)
    return map(tuple, values) if isinstance(field, ArrayField) else values


def _insert(
    model: type[TenantTable], columns: Sequence[str], rows: Iterable[Sequence[Hashable]], *, ending: str
) -> list[tuple[Any, ...]]:
    """Run multi-row INSERT statements, because Postgres refuses COPY under row-level security."""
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
    """Return a column's values as SQL literals, quoting each distinct value once. Binding them is slower."""
    quote = Transformer(connection.connection).as_literal

    def literal(value: Hashable) -> str:
        if isinstance(value, UUID):  # A literal with no cast is quicker for Postgres to parse.
            return f"'{value.hex}'"
        return quote(list(value) if isinstance(value, tuple) else value).decode()

    quoted = {value: literal(value) for value in set(column)}
    return list(map(quoted.__getitem__, column))
