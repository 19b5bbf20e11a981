"""The API's routes for a user's facts and time zone."""

from http import HTTPStatus
from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from recall.api.source_formats import ProvenanceSerializer, status_of
from recall.models import Source, Version
from recall.models.sources import MAX_FACT_CHARS
from recall.profile.facts import add_fact, correct_fact, get_fact, list_facts, remove_fact
from recall.profile.time_zones import get_time_zone, set_time_zone
from recall.sources.drafts import Draft
from recalld_core.api.fields import BlankAsNull, Identifier, Metadata, StrictSerializer, Text, Time, TimeZone
from recalld_core.api.pagination import PageQuery
from tenants.api import TenantView
from tenants.roles import Actor, Permission


class FactQuerySerializer(PageQuery):
    user_id = Identifier()
    category = serializers.ChoiceField(Source.Category.values, required=False)


class NewFactSerializer(StrictSerializer):
    text = Text(most=MAX_FACT_CHARS, blank=False)
    user_id = Identifier()
    category = serializers.ChoiceField(
        Source.Category.values, required=False, help_text="If it is left out, it is chosen from the text."
    )
    case_id = Identifier(required=False)
    audience = Identifier(required=False, help_text="Only a recall that lists it sees the fact.")
    collection = Identifier(required=False)
    metadata = Metadata(required=False)
    occurred_at = Time(required=False)


class FactChangeSerializer(StrictSerializer):
    """Fields that are left out keep their values."""

    text = Text(most=MAX_FACT_CHARS, blank=False, required=False)
    category = serializers.ChoiceField(Source.Category.values, required=False)
    expected_version = serializers.IntegerField(
        required=False, min_value=1, help_text="The answer is 409 unless this is the latest version."
    )


class FactSerializer(serializers.Serializer[Version]):
    """A standing fact, preference or instruction of a user."""

    id = serializers.UUIDField(source="source_id")
    text = serializers.CharField()
    category = serializers.ChoiceField(Source.Category.values, source="source.category")
    source_id = serializers.UUIDField(
        source="source.noticed_in_id", allow_null=True, help_text="The turn in which it was noticed, if any."
    )
    external_id = serializers.CharField(
        source="turn_external_id", allow_null=True, help_text="Your id of that turn."
    )
    provenance = ProvenanceSerializer(
        source="source.provenance", allow_null=True, help_text="Null unless a language model wrote the fact."
    )
    user_id = serializers.CharField(source="scope.address.user_id", allow_null=True)
    case_id = serializers.CharField(source="scope.address.case_id", allow_null=True)
    audience = BlankAsNull(source="scope.audience")
    collection = serializers.CharField()
    metadata = serializers.DictField()
    version = serializers.IntegerField(source="number")
    status = serializers.ChoiceField(Version.Status.values)
    state = serializers.ChoiceField(Source.State.values, source="source.state")
    occurred_at = Time(help_text="When it was said.")
    created_at = Time(source="source.created_at")
    updated_at = Time(source="accepted_at")


class _UsersFactSerializer(FactSerializer):
    def to_representation(self, instance: Version) -> dict[str, Any]:
        return {**super().to_representation(instance), "metadata": {}}


def _shape_for(actor: Actor) -> type[FactSerializer]:
    """A user token is not given the product's metadata."""
    return FactSerializer if actor.user_id is None else _UsersFactSerializer


class ProfileView(TenantView):
    needs = {"GET": Permission.READ, "POST": Permission.WRITE}
    for_tokens = ("GET",)

    @extend_schema("list_facts", parameters=[FactQuerySerializer], responses=FactSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the facts about a user, oldest first. A fact that was stated several times is listed once."""
        wanted = self.query(FactQuerySerializer)
        with self.reading():
            return self.page(list_facts(actor=self.actor, **wanted), _shape_for(self.actor))

    @extend_schema("add_fact", request=NewFactSerializer, responses=dict.fromkeys((201, 202), FactSerializer))
    def post(self, request: Request) -> Response:
        """Add a fact about a user."""
        draft = Draft(**self.body(NewFactSerializer))
        written = add_fact(actor=self.actor, draft=draft, idempotency=self.idempotency)
        fact = get_fact(actor=self.actor, fact_id=written.id)
        return Response(_shape_for(self.actor)(fact).data, status=status_of([written]))


class FactView(TenantView):
    needs = {"GET": Permission.READ, "PATCH": Permission.WRITE, "DELETE": Permission.WRITE}
    for_tokens = ("GET", "PATCH", "DELETE")

    @extend_schema("get_fact", responses=FactSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        return Response(_shape_for(self.actor)(get_fact(actor=self.actor, fact_id=id)).data)

    @extend_schema(
        "correct_fact", request=FactChangeSerializer, responses=dict.fromkeys((200, 202), FactSerializer)
    )
    def patch(self, request: Request, id: UUID) -> Response:
        """Correct a fact's text or category, as a new version."""
        written = correct_fact(actor=self.actor, fact_id=id, draft=Draft(**self.body(FactChangeSerializer)))
        fact = get_fact(actor=self.actor, fact_id=id)
        return Response(_shape_for(self.actor)(fact).data, status=status_of([written]))

    @extend_schema("remove_fact", responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """Remove a fact and its repeats from the profile. Its history and its turn are kept."""
        remove_fact(actor=self.actor, fact_id=id)
        return Response(status=HTTPStatus.NO_CONTENT)


class TimeZoneQuerySerializer(StrictSerializer):
    user_id = Identifier()


class TimeZoneChangeSerializer(TimeZoneQuerySerializer):
    time_zone = TimeZone(allow_null=True, help_text="An IANA name, such as Europe/Lisbon. Null clears it.")


class TimeZoneSerializer(serializers.Serializer[Any]):
    user_id = serializers.CharField()
    time_zone = serializers.CharField(allow_null=True)


class TimeZoneView(TenantView):
    needs = {"GET": Permission.READ, "PUT": Permission.WRITE}

    @extend_schema("get_time_zone", parameters=[TimeZoneQuerySerializer], responses=TimeZoneSerializer)
    def get(self, request: Request) -> Response:
        """Return a user's time zone, which is null until it is set."""
        user_id = self.query(TimeZoneQuerySerializer)["user_id"]
        return Response({"user_id": user_id, "time_zone": get_time_zone(actor=self.actor, user_id=user_id)})

    @extend_schema("set_time_zone", request=TimeZoneChangeSerializer, responses=TimeZoneSerializer)
    def put(self, request: Request) -> Response:
        """Set or clear a user's time zone."""
        fields = self.body(TimeZoneChangeSerializer)
        set_time_zone(actor=self.actor, **fields)
        return Response(TimeZoneSerializer(fields).data)
