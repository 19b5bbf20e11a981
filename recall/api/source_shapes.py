"""A source as it is sent, and as it is read."""

from django.conf import settings
from rest_framework import serializers

from recall.models import Source, Version
from recalld_core.api.fields import (
    Batch,
    BlankAsNull,
    Identifier,
    Label,
    Metadata,
    StrictSerializer,
    Text,
    Time,
)
from recalld_core.api.pagination import PageQuery

WIDEN = "Confirms that people may see it whom its audience, or that of what it drew on, would keep out."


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


class SourceSerializer(ContentSerializer):
    """A source, as its latest accepted version has it."""

    id = serializers.UUIDField(source="source_id")
    kind = serializers.ChoiceField(Source.Kind.values, source="source.kind")
    state = serializers.ChoiceField(Source.State.values, source="source.state")
    pinned = serializers.BooleanField(source="source.pinned")
    session_id = serializers.CharField(source="source.session_name", allow_null=True)
    created_at = Time(source="source.created_at")
    updated_at = Time(source="accepted_at")


class VersionSerializer(ContentSerializer):
    actor = serializers.CharField()
    accepted_at = Time()
    valid_from = Time(allow_null=True, help_text="Null if it has never been served.")
    valid_until = Time(allow_null=True, help_text="Exclusive.")
    current = serializers.SerializerMethodField()

    def get_current(self, version: Version) -> bool:
        return version.valid_from is not None and version.valid_until is None
