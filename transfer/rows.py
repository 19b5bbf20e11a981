"""One table between Postgres and a Parquet file, a few megabytes at a time."""

from collections.abc import Iterator
from typing import IO, Any

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import QuerySet

from recalld_core.db.models import TenantTable
from recalld_core.db.sql import insert_rows
from transfer.archive import Damaged
from transfer.columns import codec_of, fields_of

GROUP_ROWS = 10_000
GROUP_BYTES = 4 * 2**20


def write_table(rows: QuerySet[Any], file: IO[bytes]) -> int:
    codecs = {column: codec_of(field) for column, field in fields_of(rows.model).items()}
    selected = [codec.select.format(f'stored."{column}"') for column, codec in codecs.items()]
    schema, count = pa.schema({column: codec.type for column, codec in codecs.items()}), 0
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for group in _groups(rows, selected):
            columns = zip(codecs.values(), zip(*group, strict=True), strict=True)
            writer.write_batch(
                pa.record_batch([codec.array(list(values)) for codec, values in columns], schema)
            )
            count += len(group)
    return count


def read_table(model: type[TenantTable], file: IO[bytes], *, name: str) -> int:
    """A column that an older release did not have takes its default."""
    fields, parquet = fields_of(model), pq.ParquetFile(file)
    given = parquet.schema_arrow.names
    if unknown := set(given) - fields.keys():
        raise Damaged(
            f"{name} has a column that this release does not know, {min(unknown)}. "
            "If a later release made the export, upgrade first."
        )
    absent = [column for column in fields if column not in given]
    for group in range(parquet.num_row_groups):
        for batch in parquet.iter_batches(GROUP_ROWS, row_groups=[group], use_threads=False):
            columns = [codec_of(fields[column]).values(batch[column]) for column in given]
            columns += [[_default(fields[column]) for _ in range(len(batch))] for column in absent]
            insert_rows(model, [*given, *absent], zip(*columns, strict=True))
    return int(parquet.metadata.num_rows)


def _default(field: Any) -> Any:
    value = field.get_db_prep_save(field.get_default(), connection)
    return "{}" if value == [] else value


def _groups(rows: QuerySet[Any], selected: list[str]) -> Iterator[list[tuple[Any, ...]]]:
    """Row by row from the server, since any row may hold megabytes."""
    try:
        stored = connection.ops.compose_sql(*rows.order_by("pk").query.sql_with_params())  # type: ignore[attr-defined]
    except EmptyResultSet:  # Django can tell that a filter matches nothing
        return
    query, group, size = f"SELECT {', '.join(selected)} FROM ({stored}) stored", [], 0
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        for row in cursor.stream(query.encode(), binary=True):
            group.append(row)
            size += sum(map(_size, row))
            if len(group) == GROUP_ROWS or size >= GROUP_BYTES:
                yield group
                group, size = [], 0
    if group:
        yield group


def _size(value: object) -> int:
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else 8
