"""Run raw SQL with bound values, and insert many rows at once."""

import json
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from itertools import chain, count, islice, repeat
from operator import attrgetter
from typing import Any, TypeVar
from uuid import UUID

import msgspec
import psycopg
from django.contrib.postgres.fields import ArrayField
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections, models
from django.db.models.expressions import RawSQL
from psycopg.adapt import Transformer
from psycopg.pq import Format
from psycopg.types.json import Jsonb

from recalld_core.db.isolation import (
    autocommitting_tenant,
    current_tenant,
    in_tenant,
    opening_statements,
    refuse_if_removed,
    statement_tenant,
)
from recalld_core.db.models import TenantModel, TenantTable

_Model = TypeVar("_Model", bound=models.Model)

_PLACEHOLDER = re.compile(r"%\((\w+)\)s")

ROWS_A_STATEMENT = 2_000

Rows = list[tuple[Any, ...]]
Statement = tuple[str, Mapping[str, Any] | Sequence[Any]]
"""This is SQL with its values, either named as `%(name)s` or in order as `$1`.

A value whose type Postgres cannot infer needs a cast.
"""


def fetch(sql: str, values: Mapping[str, Any] | Sequence[Any]) -> Rows:
    """Run a prepared statement and return its rows."""
    return run([(sql, values)])[0]


def run(statements: Sequence[Statement], *, writes: bool = False) -> list[Rows]:
    """Run prepared statements in order, and return the rows of each.

    Under `autocommit_in_tenant` they are one transaction, which takes one round trip. It is read-only
    unless `writes` is given.
    """
    database = _database()
    tenant_id = autocommitting_tenant()
    if tenant_id is None:
        return [_rows(_execute(database, each)) for each in statements]
    # Citus passes the tenant on to its workers only from SET LOCAL, which needs an explicit transaction.
    if database.is_sharded() or database.in_atomic_block:
        with in_tenant(tenant_id, fixed_plans=True):
            return run(statements)
    opened, cursors = None, []
    try:
        with database.wrap_database_errors, _pipeline(database.connection):
            *_, opened = (_execute(database, each) for each in opening_statements(tenant_id, writes=writes))
            cursors = [_execute(database, each) for each in statements]
    finally:  # A refusal is the cause of whatever error the statements met.
        if opened and opened.pgresult:
            admitted, clearings, *_ = opened.fetchone()
            refuse_if_removed(tenant_id, admitted=admitted, clearings=clearings)
    return list(map(_rows, cursors))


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
        self.values: dict[str, Any] = {"tenant": statement_tenant()}

    def __call__(self, value: Any) -> str:
        """Bind the value and return its placeholder."""
        name = f"p{len(self.values)}"
        self.values[name] = value
        return f"%({name})s"

    def ids(self, ids: Iterable[UUID]) -> str:
        """Bind an array of ids and return its placeholder. This is five times quicker than binding a list."""
        return f"{self('{' + ','.join([each.hex for each in ids]) + '}')}::uuid[]"

    def statement(self, sql: str) -> Statement:
        return sql, self.values

    def fetch(self, sql: str) -> Rows:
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


def insertion(model: type[TenantTable], rows: Sequence[Mapping[str, Any]]) -> Statement:
    """Return a statement that inserts a few rows, which all name the same columns in the same order.

    This is the only way to insert that does not inflate a file's bytes.
    Each value must be of a type that psycopg can bind as it is, so JSON needs its `Jsonb`.
    """
    tenant_id = statement_tenant()
    values = [tenant_id, *chain.from_iterable(row.values() for row in rows)]
    return _insert_sql(model, tuple(rows[0]), len(rows)), values


def json_insertion(model: type[TenantTable], rows: Sequence[Mapping[str, Any]]) -> Statement:
    """Return what `insertion` would, for rows of JSON values and ids. One plan serves any number of rows."""
    if _database().is_sharded():  # Citus refuses INSERT ... SELECT under a policy.
        wrapped = [
            {name: Jsonb(it) if isinstance(it, dict) else it for name, it in row.items()} for row in rows
        ]
        return insertion(model, wrapped)
    table, names = model._meta.db_table, ", ".join(f'"{name}"' for name in rows[0])
    select = f"SELECT $1, {names} FROM jsonb_populate_recordset(NULL::{table}, $2)"
    return f"INSERT INTO {table} (tenant_id, {names}) {select}", [
        statement_tenant(),
        Jsonb(rows, msgspec.json.encode),
    ]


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
def _insert_sql(model: type[TenantTable], columns: tuple[str, ...], rows: int) -> str:
    names, places = ", ".join(f'"{name}"' for name in columns), count(2)
    values = "), ($1, ".join(", ".join(f"${next(places)}" for _ in columns) for _ in range(rows))
    return f"INSERT INTO {model._meta.db_table} (tenant_id, {names}) VALUES ($1, {values})"


def _database() -> Any:
    database = connections[DEFAULT_DB_ALIAS]
    database.close_if_health_check_failed()
    database.ensure_connection()
    return database


@contextmanager
def _pipeline(raw: psycopg.Connection[Any]) -> Iterator[None]:
    """Send the block's statements together. After an error, psycopg would log each that was skipped."""
    with raw.pipeline() as pipeline:
        try:
            yield
        except DatabaseError:
            with suppress(psycopg.Error):
                pipeline.sync()
            raise


def _execute(database: Any, statement: Statement) -> Any:
    """Execute on a cursor that binds on the server, inside Django's wrapper, which translates its errors."""
    sql, values = statement
    if isinstance(values, Mapping):
        sql, names = _numbered(sql)
        values = [values[name] for name in names]
    with database.wrap_database_errors:
        cursor = psycopg.RawCursor(database.connection)
    cursor.format = Format.BINARY
    database._prepare_cursor(cursor).execute(sql, values)
    return cursor


def _rows(cursor: Any) -> Rows:
    return cursor.fetchall() if cursor.pgresult.nfields or cursor.pgresult.ntuples else []


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> tuple[str, list[str]]:
    """Number the placeholders, and list their names. psycopg would do that again for every long statement."""
    names = list(dict.fromkeys(_PLACEHOLDER.findall(sql)))
    return sql % {name: f"${place}" for place, name in enumerate(names, start=1)}, names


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
