"""The API's conventions for text, ids, numbers, times and JSON, as serializer fields."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any

from django.conf import settings
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.fields import empty

from tenants.errors import TooLarge
from tenants.text import storable

LABEL_CHARS = 2_000


def too_large(cause: str) -> ValidationError:
    return ValidationError(cause, code=TooLarge.code)


class StrictSerializer(serializers.Serializer[Any]):
    """Refuses a field that it does not know, so that a typo never passes for a default."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := data.keys() - self.fields.keys()):
            raise ValidationError({name: ["There is no such field."] for name in sorted(unknown)})
        return super().to_internal_value(data)


@extend_schema_field(OpenApiTypes.STR)
class Text(serializers.Field[str, Any, str, Any]):
    """A string made storable. With `as_sent`, that is left to the code that takes its digest first."""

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
    """A title or the like. It may be left out, and null clears it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(most=LABEL_CHARS, required=False, allow_null=True, **options)

    def run_validation(self, data: Any = empty) -> Any:
        return super().run_validation(data) or ""


class BlankAsNull(serializers.CharField):
    """For answers: what is stored as the empty string reads as null."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


@extend_schema_field({"oneOf": [{"type": "string", "minLength": 1}, {"type": "integer"}]})
class Identifier(serializers.Field[str, Any, str, Any]):
    """A caller's id. Cleaning one could merge two, so what cannot be stored is refused."""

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
    """One of our own ids. DRF's field would also take an integer."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str):
            self.fail("invalid")
        return super().to_internal_value(data)


class Time(serializers.DateTimeField):
    """ISO 8601. With no offset it is UTC, and a bare date is its first midnight."""

    def to_internal_value(self, value: Any) -> datetime:
        try:
            moment = datetime.fromisoformat(value)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (TypeError, ValueError, OverflowError):
            raise ValidationError(
                "Give an ISO 8601 time, such as 2026-03-01T09:30:00Z. In a URL, write + as %2B."
            ) from None


class PointInTime(Time):
    """A bare date could mean either end of the day, and history differs between them."""

    def to_internal_value(self, value: Any) -> datetime:
        try:
            day = date.fromisoformat(value)
            next_day = day + timedelta(days=1)
        except (TypeError, ValueError, OverflowError):
            return super().to_internal_value(value)
        raise ValidationError(
            f"Give a time: {day}T00:00:00Z for the start of that day, or {next_day}T00:00:00Z for its end."
        )


def storable_json(value: Any, *, depth: int) -> Any:
    """A JSON value with its strings and keys made storable, nested at most `depth` deep."""

    def clean(item: Any, level: int) -> Any:
        if isinstance(item, str):
            return storable(item)
        if isinstance(item, float) and not math.isfinite(item):
            raise ValidationError("It holds a number that is not finite.")
        if isinstance(item, dict | list) and level > depth:
            raise ValidationError(f"It is nested more than {depth} deep.")
        if isinstance(item, dict):
            return {storable(key): clean(inner, level + 1) for key, inner in item.items()}
        if isinstance(item, list):
            return [clean(inner, level + 1) for inner in item]
        return item

    return clean(value, 1)


@extend_schema_field(OpenApiTypes.OBJECT)
class Metadata(serializers.Field[dict[str, Any], Any, dict[str, Any], Any]):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        if not isinstance(data, dict):
            raise ValidationError("Give a JSON object.")
        metadata: dict[str, Any] = storable_json(data, depth=settings.LIMITS.metadata_depth)
        size = len(json.dumps(metadata, ensure_ascii=False, separators=(",", ":")).encode())
        if size > settings.LIMITS.metadata_bytes:
            raise too_large(f"It has {size:,} bytes, and the limit is {settings.LIMITS.metadata_bytes:,}.")
        return metadata

    def to_representation(self, value: dict[str, Any]) -> dict[str, Any]:
        return value


class Batch(serializers.ListField):
    """A list that is measured before its items are read."""

    def to_internal_value(self, data: Any) -> list[Any]:
        if isinstance(data, list) and len(data) > (limit := settings.LIMITS.batch_items):
            raise too_large(f"It has {len(data):,} items, and the limit is {limit:,}.")
        return super().to_internal_value(data)
