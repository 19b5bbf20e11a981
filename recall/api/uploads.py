"""A source that is sent as a file in a form."""

import json
from collections.abc import Mapping
from typing import IO, Any

from django.conf import settings
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.parsers import MultiPartParser

from recall.api.source_shapes import SourceChangeSerializer
from recall.drafts import File
from recall.parsers import SUFFIXES
from recalld_core.api.fields import Metadata
from recalld_core.errors import Invalid, TooLarge
from recalld_core.text import storable

ROOM_FOR_FIELDS = 64 * 1024


class FormParser(MultiPartParser):
    """Gives a plain dict, as a JSON body does."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        assert parser_context is not None
        limit = settings.LIMITS.file_bytes
        if int(parser_context["request"].META["CONTENT_LENGTH"]) > limit + ROOM_FOR_FIELDS:
            raise TooLarge.of_field("file", f"A file can be at most {limit:,} bytes.")
        form = super().parse(stream, media_type, parser_context)
        fields: dict[str, Any] = {}
        for name, values in (*form.data.lists(), *form.files.lists()):
            if len(values) > 1 or name in fields:
                raise Invalid.of_field(name, "Give it once.")
            fields[name] = values[0]
        for name in form.files:
            with fields[name] as sent:
                fields[name] = File(name=storable(sent.name), content=sent.read())
        return fields


@extend_schema_field(OpenApiTypes.BINARY)
class FilePart(serializers.Field[File, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> File:
        if not isinstance(data, File):
            raise ValidationError("Send it as a file, with a name.")
        return data


@extend_schema_field(OpenApiTypes.STR)
class MetadataPart(Metadata):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        try:
            return super().to_internal_value(json.loads(data))
        except (TypeError, ValueError, RecursionError):
            raise ValidationError("Give a JSON object, as a string.") from None


class UploadSerializer(SourceChangeSerializer):
    """The fields of a new source, with `file` in place of `text`."""

    text = None  # type: ignore[assignment]
    file = FilePart(help_text=f"Its name ends in one of {' '.join(SUFFIXES)}.")
    metadata = MetadataPart(required=False, help_text="A JSON object.")
