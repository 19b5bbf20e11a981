"""Convert tables between Postgres and Parquet, with one codec for each type of column."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from django.core.exceptions import EmptyResultSet
from django.db import connection, models
from django.db.models import QuerySet

from recall.indexing.publish import vector_literal
from recalld_core.db.models import TenantTable
from recalld_core.db.sql import insert_rows
from recalld_core.exports import ExportTable
from transfer.exports.file import DamagedExport

_Field = models.Field[Any, Any]

GROUP_ROWS = 10_000
GROUP_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Codec:
    """A codec converts one type of column. Its two conversion functions are never given a null."""

    type: pa.DataType
    select: str = "{}"
    """This SQL selects the column, whose name replaces the braces."""
    to_arrow: Callable[[Any], Any] | None = None
    to_postgres: Callable[[pa.Scalar], Any] | None = None

    def array(self, values: list[Any]) -> pa.Array:
        if convert := self.to_arrow:
            values = [None if value is None else convert(value) for value in values]
        return pa.array(values, self.type)

    def values(self, array: pa.Array) -> list[Any]:
        """Convert an Arrow array to the values that `insert_rows` takes."""
        array = array.cast(self.type)
        if convert := self.to_postgres:
            return [convert(value) if value.is_valid else None for value in array]
        return list(array.to_pylist())


_AS_TEXT = Codec(pa.string(), "{}::text")
_CODECS: dict[str, Codec] = {
    "uuid": _AS_TEXT,
    "jsonb": _AS_TEXT,
    "text": Codec(pa.string()),
    "boolean": Codec(pa.bool_()),
    **dict.fromkeys(("smallint", "integer", "bigint"), Codec(pa.int64())),
    "double precision": Codec(pa.float64()),
    "timestamp with time zone": Codec(pa.timestamp("us", "UTC")),
    "bytea": Codec(pa.binary()),
    # A halfvec's binary form is two 16-bit counts and then the numbers. A float32 holds each number exactly.
    "halfvec": Codec(
        pa.list_(pa.float32()),
        "halfvec_send({})",
        to_arrow=lambda sent: np.frombuffer(sent, ">f2", offset=4).astype(np.float32),
        to_postgres=lambda numbers: vector_literal(numbers.values.to_numpy()),
    ),
}


def fields_of(model: type[TenantTable]) -> dict[str, _Field]:
    """Return a model's exported fields by column.

    `tenant_id` is left out, because an import assigns its own.
    """
    return {str(f.column): f for f in model._meta.concrete_fields if f.column != "tenant_id"}


def codec_of(field: _Field) -> Codec:
    declared = str(field.db_type(connection))
    codec = _CODECS[declared.removesuffix("[]")]
    return _list_of(codec) if declared.endswith("[]") else codec


def write_table(rows: QuerySet[Any], file: IO[bytes], *, column_names: Mapping[str, str]) -> int:
    codecs = {column: codec_of(field) for column, field in fields_of(rows.model).items()}
    selected = [codec.select.format(f'stored."{column}"') for column, codec in codecs.items()]
    schema = pa.schema({column_names.get(column, column): codec.type for column, codec in codecs.items()})
    count = 0
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for group in _groups(rows, selected):
            columns = zip(codecs.values(), zip(*group, strict=True), strict=True)
            writer.write_batch(
                pa.record_batch([codec.array(list(values)) for codec, values in columns], schema)
            )
            count += len(group)
    return count


def read_table(table: ExportTable, file: IO[bytes]) -> int:
    """Insert a Parquet file's rows, and return their number.

    A column that the file lacks takes its default.
    """
    fields = {
        table.column_names.get(column, column): field for column, field in fields_of(table.model).items()
    }
    parquet = pq.ParquetFile(file)
    given = parquet.schema_arrow.names
    if unknown := set(given) - fields.keys():
        raise DamagedExport(
            f"{table.name} has a column that this release does not know, {min(unknown)}. "
            "If a later release made the export, upgrade first."
        )
    absent = [column for column in fields if column not in given]
    for group in range(parquet.num_row_groups):
        for batch in parquet.iter_batches(GROUP_ROWS, row_groups=[group], use_threads=False):
            columns = [codec_of(fields[column]).values(batch[column]) for column in given]
            columns += [[_default(fields[column]) for _ in range(len(batch))] for column in absent]
            insert_rows(
                table.model,
                [str(fields[column].column) for column in (*given, *absent)],
                zip(*columns, strict=True),
            )
    return int(parquet.metadata.num_rows)


def _list_of(item: Codec) -> Codec:
    def to_arrow(values: list[Any]) -> list[Any]:
        return [item.to_arrow(value) if item.to_arrow and value is not None else value for value in values]

    def to_postgres(values: pa.Scalar) -> str:
        return "{" + ",".join(map(_array_item, item.values(values.values))) + "}"

    items = f"ARRAY(SELECT {item.select.format('item')} FROM unnest({{0}}) item)"
    select = f"CASE WHEN {{0}} IS NOT NULL THEN {items} END"
    return Codec(pa.list_(item.type), select, to_arrow, to_postgres)


def _array_item(value: object) -> str:
    return "NULL" if value is None else '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _default(field: Any) -> Any:
    value = field.get_db_prep_save(field.get_default(), connection)
    return "{}" if value == [] else value


def _groups(rows: QuerySet[Any], selected: list[str]) -> Iterator[list[tuple[Any, ...]]]:
    """Yield the rows in groups of limited size. They are streamed, because any row may hold megabytes."""
    try:
        stored = connection.ops.compose_sql(*rows.order_by("pk").query.sql_with_params())  # type: ignore[attr-defined]
    except EmptyResultSet:  # Django raises this when it can tell that a filter matches nothing.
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
