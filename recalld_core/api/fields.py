"""The API's conventions for text, ids, numbers, times and JSON, as serializer fields."""

import heapq
import json
import math
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django.conf import settings
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.fields import empty

from recalld_core.errors import TooLarge
from recalld_core.text import storable

LABEL_CHARS = 2_000
FAULTS_NAMED = 10
"""An object or a list of plain values reports at most this many faults, since naming a million is slow."""


def too_large(cause: str) -> ValidationError:
    return ValidationError(cause, code=TooLarge.code)


class StrictSerializer(serializers.Serializer[Any]):
    """A serializer that refuses unknown fields, so that a misspelt field is never taken for a default."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := data.keys() - self.fields.keys()):
            named = heapq.nsmallest(FAULTS_NAMED, unknown)
            raise ValidationError({name[:LABEL_CHARS]: ["There is no such field."] for name in named})
        return super().to_internal_value(data)


@extend_schema_field(OpenApiTypes.STR)
class Text(serializers.Field[str, Any, str, Any]):
    """A string, cleaned so that Postgres can store it.

    With `as_sent`, the field returns the string uncleaned. The code that receives the string can then hash
    exactly what the client sent, and must clean the string with `storable` before storing it.
    """

    def __init__(self, *, most: int, blank: bool = True, as_sent: bool = False, **options: Any) -> None:
        self.most, self.blank, self.as_sent = most, blank, as_sent
        super().__init__(**options)

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise ValidationError("Give a string.")
        if len(data) > self.most:
            raise too_large(f"It has {len(data):,} characters, and the limit is {self.most:,}.")
        text = storable(data)
        if not self.blank and not text.strip():
            raise ValidationError("It may not be blank.")
        return data if self.as_sent else text

    def to_representation(self, value: str) -> str:
        return value


class Label(Text):
    """A short optional text, such as a title. Sending null clears it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(most=LABEL_CHARS, required=False, allow_null=True, **options)

    def run_validation(self, data: Any = empty) -> Any:
        return super().run_validation(data) or ""


class BlankAsNull(serializers.CharField):
    """A response field that shows a stored empty string as null."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


@extend_schema_field({"oneOf": [{"type": "string", "minLength": 1}, {"type": "integer"}]})
class Identifier(serializers.Field[str, Any, str, Any]):
    """An id that the caller chose.

    An id that cannot be stored is refused, since cleaning could merge two ids.
    """

    def to_internal_value(self, data: Any) -> str:
        if type(data) not in (str, int):
            raise ValidationError("Give a string or an integer.")
        value = str(data)
        if len(value) > settings.LIMITS.id_chars:
            raise ValidationError(f"An id can have at most {settings.LIMITS.id_chars} characters.")
        if not value.strip():
            raise ValidationError("An id may not be blank.")
        if storable(value) != value:
            raise ValidationError("An id may not hold a NUL or half of a surrogate pair.")
        return value

    def to_representation(self, value: str) -> str:
        return value


class Number(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        if isinstance(data, bool) or not math.isfinite(value := super().to_internal_value(data)):
            raise ValidationError("Give a finite number.")
        return value


class Uuid(serializers.UUIDField):
    """An id that recalld made. Unlike DRF's field, this one refuses an integer."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str):
            self.fail("invalid")
        return super().to_internal_value(data)


class Words(Text):
    """This field takes an optional text to search for."""

    def __init__(self, **options: Any) -> None:
        super().__init__(most=settings.LIMITS.query_chars, blank=False, required=False, **options)


class Time(serializers.DateTimeField):
    """A time in ISO 8601. A time with no offset is in UTC, and a bare date means the start of that day."""

    def to_internal_value(self, value: Any) -> datetime:
        try:
            moment = datetime.fromisoformat(value)
            return moment.replace(tzinfo=moment.tzinfo or self.assumed_zone()).astimezone(UTC)
        except (TypeError, ValueError, OverflowError):
            raise ValidationError(
                "Give an ISO 8601 time, such as 2026-03-01T09:30:00Z. In a URL, write + as %2B."
            ) from None

    def assumed_zone(self) -> tzinfo:
        return UTC


class PointInTime(Time):
    """A time that must include the time of day, since history differs between the two ends of a day."""

    def to_internal_value(self, value: Any) -> datetime:
        try:
            day = date.fromisoformat(value)
            next_day = day + timedelta(days=1)
        except (TypeError, ValueError, OverflowError):
            return super().to_internal_value(value)
        raise ValidationError(
            f"Give a time: {day}T00:00:00Z for the start of that day, or {next_day}T00:00:00Z for its end."
        )


def storable_json(value: Any, *, depth: int, most_values: int | None = None) -> Any:
    """Return the JSON value with its strings and keys cleaned for storage, and refuse one nested deeper than
    `depth`.
    """
    room = limit = most_values or settings.LIMITS.turn_values

    def take(values: int) -> None:
        nonlocal room
        if (room := room - values) < 0:
            raise too_large(f"It holds more than {limit:,} values, or numbers too long to write out.")

    def clean(item: Any, level: int) -> Any:
        if isinstance(item, str):
            return storable(item)
        if isinstance(item, float):
            if not math.isfinite(item):
                raise ValidationError("It holds a number that is not finite.")
            take(abs(math.frexp(item)[1]) // 8)  # Postgres returns 1e300 as 301 digits.
        if not isinstance(item, (dict, list)):
            return item
        if level > depth:
            raise ValidationError(f"It is nested more than {depth} deep.")
        take(len(item))
        if isinstance(item, dict):
            return {storable(key): clean(inner, level + 1) for key, inner in item.items()}
        return [clean(inner, level + 1) for inner in item]

    return clean(value, 1)


def bounded_object(value: dict[str, Any], *, depth: int, most_bytes: int) -> dict[str, Any]:
    # A value takes at least two bytes, so what is far too large is refused before it is read.
    cleaned: dict[str, Any] = storable_json(value, depth=depth, most_values=most_bytes // 2)
    size = len(json.dumps(cleaned, ensure_ascii=False, separators=(",", ":")).encode())
    if size > most_bytes:
        raise too_large(f"It has {size:,} bytes, and the limit is {most_bytes:,}.")
    return cleaned


@extend_schema_field(OpenApiTypes.OBJECT)
class Metadata(serializers.Field[dict[str, Any], Any, dict[str, Any], Any]):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        if not isinstance(data, dict):
            raise ValidationError("Give a JSON object.")
        limits = settings.LIMITS
        return bounded_object(data, depth=limits.metadata_depth, most_bytes=limits.metadata_bytes)

    def to_representation(self, value: dict[str, Any]) -> dict[str, Any]:
        return value


class Batch(serializers.ListField):
    """A list whose length is checked before its items are validated."""

    def to_internal_value(self, data: Any) -> list[Any]:
        if isinstance(data, list) and len(data) > (limit := settings.LIMITS.batch_items):
            raise too_large(f"It has {len(data):,} items, and the limit is {limit:,}.")
        return super().to_internal_value(data)

    def run_child_validation(self, data: Any) -> Any:
        if isinstance(self.child, serializers.Serializer):
            return super().run_child_validation(data)  # A refused batch names every item that is at fault.
        return list(_until_enough_faults(self.child, enumerate(data)).values())


class Entries(serializers.DictField):
    """A JSON object that may have any keys, and whose values all have one type."""

    def run_child_validation(self, data: Any) -> Any:
        return _until_enough_faults(self.child, data.items())


def _until_enough_faults(field: Any, items: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    values, faults = {}, {}
    for key, item in items:
        try:
            values[key] = field.run_validation(item)
        except ValidationError as fault:
            faults[key] = fault.detail
            if len(faults) == FAULTS_NAMED:
                break
    if faults:
        raise ValidationError(faults)
    return values


class TimeZone(serializers.CharField):
    """This field takes the IANA name of a time zone."""

    def to_internal_value(self, data: Any) -> str:
        name = super().to_internal_value(data)
        if name not in time_zones():
            raise ValidationError("Give the IANA name of a time zone, such as Europe/Lisbon.")
        return name


@cache
def time_zones() -> set[str]:
    # Some systems list their own zone as "localtime", which would mean another zone on another machine.
    return available_timezones() - {"localtime"}
