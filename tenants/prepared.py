"""Prepared statements, for the few that every recall makes. Planning them took longer than running them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import count, islice
from typing import Any, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections, models
from psycopg.types.json import Jsonb

from tenants.models import TenantTable

_Model = TypeVar("_Model", bound=models.Model)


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
