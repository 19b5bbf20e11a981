"""The formats in which the API receives and returns sources."""

import json
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import IO, Any

from django.conf import settings
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.parsers import MultiPartParser
from rest_framework.response import Response

from recall.models import Source, Version
from recall.parsers import SUFFIXES
from recall.parsers.text import encoding_named
from recall.sources.drafts import File
from recall.sources.write import Written
from recalld_core.api.fields import (
    Batch,
    BlankAsNull,
    Identifier,
    Label,
    Metadata,
    StrictSerializer,
    Text,
    Time,
    Words,
)
from recalld_core.api.pagination import PageQuery
from recalld_core.errors import Invalid, TooLarge
from recalld_core.text import storable
from tenants.roles import Actor

WIDEN = "Confirms that people may see it whom its audience, or that of what it drew on, would keep out."
WARNINGS = "What was left out of the file, or may be misread. A queued file has none until it is parsed."

ROOM_FOR_FIELDS = 64 * 1024


class SourceChangeSerializer(StrictSerializer):
    """Fields that are left out keep their values."""

    text = Text(most=settings.LIMITS.text_chars, blank=False, as_sent=True, required=False)
    external_id = Identifier(
        required=False, allow_null=True, help_text="Yours. Unique in its collection, case and user."
    )
    collection = Identifier(required=False)
    title = Label()
    origin = Label(help_text="Where the original is.")
    occurred_at = Time(
        required=False, help_text="Drives recency. New text resets it. Only a PATCH back-dates it."
    )
    expires_at = Time(required=False, allow_null=True, help_text="From then on it is not recalled.")
    user_id = Identifier(required=False, allow_null=True)
    case_id = Identifier(required=False, allow_null=True)
    audience = Identifier(required=False, allow_null=True, help_text="Only a recall that lists it sees it.")
    shared = serializers.BooleanField(required=False, help_text="Confirms that every user may see it.")
    widen = serializers.BooleanField(required=False, help_text=WIDEN)
    metadata = Metadata(required=False)
    pinned = serializers.BooleanField(required=False, help_text="Never archived for want of use.")
    expected_version = serializers.IntegerField(
        required=False, allow_null=True, min_value=0, help_text="409 unless this is the latest; 0 for none."
    )
    wait = serializers.BooleanField(default=True, help_text="False queues the indexing.")


class NewSourceSerializer(SourceChangeSerializer):
    text = Text(most=settings.LIMITS.text_chars, blank=False, as_sent=True)


class SourceBatchSerializer(StrictSerializer):
    sources = Batch(child=NewSourceSerializer(), allow_empty=False)
    wait = serializers.BooleanField(default=True)


class SourceQuerySerializer(PageQuery):
    q = Words(help_text="Find sources whose text has all these words, or whose title or id contains them.")
    external_id = Identifier(required=False)
    collection = Identifier(required=False)
    kind = serializers.ChoiceField(Source.Kind.values, required=False)
    status = serializers.ChoiceField(Version.Status.values, required=False)
    state = serializers.ChoiceField(Source.State.values, required=False)
    user_id = Identifier(required=False)
    case_id = Identifier(required=False)
    session_id = Identifier(required=False)


class ContentSerializer(serializers.Serializer[Version]):
    version = serializers.IntegerField(source="number")
    status = serializers.ChoiceField(Version.Status.values)
    error = BlankAsNull()
    warnings = serializers.ListField(child=serializers.CharField(), help_text=WARNINGS)
    chunks = serializers.SerializerMethodField()
    sha256 = serializers.CharField()
    external_id = serializers.CharField(allow_null=True)
    collection = serializers.CharField()
    title = BlankAsNull()
    origin = BlankAsNull()
    text = serializers.CharField()
    turn = serializers.DictField(allow_null=True)
    metadata = serializers.DictField()
    occurred_at = Time()
    expires_at = Time(allow_null=True)
    user_id = serializers.CharField(source="scope.address.user_id", allow_null=True)
    case_id = serializers.CharField(source="scope.address.case_id", allow_null=True)
    audience = BlankAsNull(source="scope.audience")

    def get_chunks(self, version: Version) -> int:
        return version.chunk_count or 0 if version.valid_from else 0


class ProvenanceSerializer(serializers.Serializer[Any]):
    """This tells how a language model came to write a text."""

    model = serializers.CharField()
    prompt_version = serializers.IntegerField()
    quote = serializers.CharField(allow_null=True, help_text="The user's own words that prove a fact.")
    cites = serializers.ListField(child=serializers.UUIDField(), help_text="The turns that are its evidence.")


class SourceSerializer(ContentSerializer):
    """A source, described by its latest accepted version."""

    id = serializers.UUIDField(source="source_id")
    kind = serializers.ChoiceField(Source.Kind.values, source="source.kind")
    state = serializers.ChoiceField(Source.State.values, source="source.state")
    pinned = serializers.BooleanField(source="source.pinned")
    session_id = serializers.CharField(source="source.session_name", allow_null=True)
    provenance = ProvenanceSerializer(
        source="source.provenance", allow_null=True, help_text="Null unless a language model wrote the text."
    )
    created_at = Time(source="source.created_at")
    updated_at = Time(source="accepted_at")


class _UsersSourceSerializer(SourceSerializer):
    def to_representation(self, instance: Version) -> dict[str, Any]:
        return {**super().to_representation(instance), "turn": None, "metadata": {}}


def shape_for(actor: Actor) -> type[SourceSerializer]:
    """A user token gets a source's text, without the product's metadata, tool calls or reasoning."""
    return SourceSerializer if actor.user_id is None else _UsersSourceSerializer


class VersionSerializer(ContentSerializer):
    actor = serializers.CharField()
    accepted_at = Time()
    valid_from = Time(allow_null=True, help_text="Null if it has never been served.")
    valid_until = Time(allow_null=True, help_text="Exclusive.")
    current = serializers.SerializerMethodField()

    def get_current(self, version: Version) -> bool:
        return version.valid_from is not None and version.valid_until is None


class WrittenSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    external_id = serializers.CharField(allow_null=True)
    version = serializers.IntegerField()
    changed = serializers.BooleanField()
    status = serializers.ChoiceField(Version.Status.values)
    error = serializers.CharField(allow_null=True)
    warnings = serializers.ListField(child=serializers.CharField(), help_text=WARNINGS)
    state = serializers.ChoiceField(Source.State.values)
    chunks = serializers.IntegerField()
    sha256 = serializers.CharField()


class WrittenBatchSerializer(serializers.Serializer[Any]):
    results = WrittenSerializer(many=True)


WRITTEN = dict.fromkeys((200, 201, 202), WrittenSerializer)
WRITTEN_BATCH = dict.fromkeys((200, 201, 202), WrittenBatchSerializer)


def one(written: Written) -> Response:
    return Response(WrittenSerializer(written).data, status=status_of([written]))


def many(written: Sequence[Written]) -> Response:
    return Response(WrittenBatchSerializer({"results": written}).data, status=status_of(written))


def status_of(written: Sequence[Written]) -> HTTPStatus:
    if any(each.status == Version.Status.PENDING for each in written):
        return HTTPStatus.ACCEPTED
    return HTTPStatus.CREATED if any(each.created for each in written) else HTTPStatus.OK


class FormParser(MultiPartParser):
    """Parses a multipart form into a plain dict, so that it is validated like a JSON body."""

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


class EncodingName(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        try:
            return encoding_named(super().to_internal_value(data))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class UploadSerializer(SourceChangeSerializer):
    """The fields of a new source, with `file` in place of `text`."""

    text = None  # type: ignore[assignment]
    file = FilePart(help_text=f"Its name ends in one of {' '.join(SUFFIXES)}.")
    metadata = MetadataPart(required=False, help_text="A JSON object.")
    encoding = EncodingName(
        required=False, help_text="A text file's encoding, such as cp1251. By default it is detected."
    )
