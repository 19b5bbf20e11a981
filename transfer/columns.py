"""How each kind of field goes from Postgres into Parquet, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from django.contrib.postgres.fields import ArrayField
from django.db import models
from pgvector.django import HalfVectorField

from recall.actions.vectors import vector_literal
from tenants.models import TenantTable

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
_CODECS: dict[type[_Field], Codec] = {
    models.UUIDField: _AS_TEXT,
    models.JSONField: _AS_TEXT,
    models.TextField: Codec(pa.string()),
    models.BooleanField: Codec(pa.bool_()),
    models.IntegerField: Codec(pa.int64()),
    models.FloatField: Codec(pa.float64()),
    models.DateTimeField: Codec(pa.timestamp("us", "UTC")),
    models.BinaryField: Codec(pa.binary()),
    # Its wire format is two 16-bit counts and then the numbers. A float32 holds each one exactly.
    HalfVectorField: Codec(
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
    if isinstance(field, models.ForeignKey):
        return codec_of(field.target_field)
    if isinstance(field, ArrayField):
        return _list_of(codec_of(field.base_field))
    return next(codec for kind, codec in _CODECS.items() if isinstance(field, kind))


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
