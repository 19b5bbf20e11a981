"""How each type of column goes from Postgres into Parquet, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from django.db import connection, models

from recall.indexing.publish import vector_literal
from recalld_core.db.models import TenantTable

_Field = models.Field[Any, Any]


@dataclass(frozen=True)
class Codec:
    """Neither function is given a null."""

    type: pa.DataType
    select: str = "{}"
    """SQL around the column's name."""
    to_arrow: Callable[[Any], Any] | None = None
    to_postgres: Callable[[pa.Scalar], Any] | None = None

    def array(self, values: list[Any]) -> pa.Array:
        if convert := self.to_arrow:
            values = [None if value is None else convert(value) for value in values]
        return pa.array(values, self.type)

    def values(self, array: pa.Array) -> list[Any]:
        """As `insert_rows` takes them."""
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
    # Its wire format is two 16-bit counts and then the numbers. A float32 holds each one exactly.
    "halfvec": Codec(
        pa.list_(pa.float32()),
        "halfvec_send({})",
        to_arrow=lambda sent: np.frombuffer(sent, ">f2", offset=4).astype(np.float32),
        to_postgres=lambda numbers: vector_literal(numbers.values.to_numpy()),
    ),
}


def fields_of(model: type[TenantTable]) -> dict[str, _Field]:
    """By column. The tenant's id stays behind: an import gives the rows another."""
    return {str(f.column): f for f in model._meta.concrete_fields if f.column != "tenant_id"}


def codec_of(field: _Field) -> Codec:
    declared = str(field.db_type(connection))
    codec = _CODECS[declared.removesuffix("[]")]
    return _list_of(codec) if declared.endswith("[]") else codec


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
