"""The API's route for a recall, with the formats of its request and its answer."""

from typing import Any

import msgspec
from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from recall import filters
from recall.models import Source
from recall.ranking.selection import PUBLISHED_MISSES
from recall.request import Reach, RecallRequest
from recall.retrieval.answers import Answer, Basis, EmptyReason, Result
from recall.retrieval.recall import recall
from recalld_core.api.fields import (
    Batch,
    BlankAsNull,
    Identifier,
    Number,
    PointInTime,
    StrictSerializer,
    Text,
    Time,
    TimeZone,
    bounded_object,
)
from tenants.api import TenantView
from tenants.roles import Permission

FILTER_DEPTH = 32
OPTIONAL: dict[str, Any] = {"required": False, "allow_null": True}


class RecallSerializer(StrictSerializer):
    """A field that is null is treated as if it had been left out."""

    query = Text(most=settings.LIMITS.query_chars, blank=False)
    top_k = serializers.IntegerField(min_value=1, max_value=settings.LIMITS.top_k, **OPTIONAL)
    user_id = Identifier(**OPTIONAL)
    case_id = Identifier(**OPTIONAL)
    session_id = Identifier(**OPTIONAL)
    exchange_id = Identifier(help_text="Shared by the recalls that serve one answer.", **OPTIONAL)
    skip_recent = serializers.IntegerField(
        min_value=0,
        max_value=10_000,
        help_text="Leave out this many of the session's latest turns.",
        **OPTIONAL,
    )
    in_prompt = Batch(
        child=Text(most=settings.LIMITS.text_chars),
        help_text="The texts of the messages that your prompt has. Turns with these texts are left out.",
        **OPTIONAL,
    )
    scope = serializers.ChoiceField(list(Reach), **OPTIONAL)
    audiences = Batch(child=Identifier(), **OPTIONAL)
    collections = Batch(child=Identifier(), **OPTIONAL)
    kind = serializers.ChoiceField(Source.Kind.values, **OPTIONAL)
    since = Time(help_text="On `occurred_at`; included.", **OPTIONAL)
    until = Time(help_text="On `occurred_at`; excluded.", **OPTIONAL)
    filters = serializers.DictField(help_text="Conditions on metadata.", **OPTIONAL)
    threshold = Number(min_value=-1, max_value=1, help_text="The least `similarity` of a result.", **OPTIONAL)
    max_tokens = serializers.IntegerField(min_value=1, max_value=10_000_000, **OPTIONAL)
    as_of = PointInTime(help_text="Recall from what was held at that time.", **OPTIONAL)
    include_archived = serializers.BooleanField(**OPTIONAL)
    time_zone = TimeZone(
        help_text="Dates are read and shown in this zone, such as Europe/Lisbon.", **OPTIONAL
    )
    explain = serializers.BooleanField(**OPTIONAL)
    learn = serializers.BooleanField(help_text="False keeps it out of scoring and expiry.", **OPTIONAL)

    def validate_filters(self, given: dict[str, Any] | None) -> Any:
        if not given:
            return None
        given = bounded_object(given, depth=FILTER_DEPTH, most_bytes=settings.LIMITS.filter_bytes)
        try:
            filters.parse(given, max_conditions=settings.LIMITS.filter_conditions)
        except filters.BadFilter as fault:
            raise ValidationError(str(fault)) from None
        return given

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        return {name: tuple(v) if isinstance(v, list) else v for name, v in attrs.items() if v is not None}


class ResultSerializer(serializers.Serializer[Any]):
    chunk_id = serializers.UUIDField()
    source_id = serializers.UUIDField()
    external_id = serializers.CharField(allow_null=True)
    collection = serializers.CharField()
    kind = serializers.ChoiceField(Source.Kind.values)
    version = serializers.IntegerField()
    title = BlankAsNull()
    origin = BlankAsNull()
    text = serializers.CharField()
    start = serializers.IntegerField(help_text="In characters of the version's text.")
    end = serializers.IntegerField()
    page = serializers.IntegerField(allow_null=True)
    heading = BlankAsNull()
    turn = serializers.DictField(allow_null=True, help_text="The turn as it was sent.")
    basis = serializers.ChoiceField(list(Basis), allow_null=True)
    occurred_at = Time()
    user_id = serializers.CharField(allow_null=True)
    case_id = serializers.CharField(allow_null=True)
    metadata = serializers.DictField()
    similarity = serializers.FloatField(allow_null=True, help_text="The cosine with the query.")
    score = serializers.FloatField(help_text="What orders the results.")

    def to_representation(self, instance: Result) -> dict[str, Any]:
        """Return the fields directly, as quotes and facts do.

        `AnswerRenderer` can write them as they are, and DRF's walk over them takes a millisecond.
        """
        shown = {name: getattr(instance, name) for name in self._declared_fields}
        shown |= {name: shown[name] or None for name in ("title", "origin", "heading")}
        if "parts" in shown:
            shown["parts"] = {
                name: instance.parts.get(name, 1.0) for name in PartsSerializer._declared_fields
            }
        return shown


class QuoteSerializer(serializers.Serializer[Any]):
    """This is a part of a turn that the context quotes, beyond the results."""

    source_id = serializers.UUIDField()
    external_id = serializers.CharField(allow_null=True)
    chunk_id = serializers.UUIDField()
    text = serializers.CharField()
    role = BlankAsNull()
    occurred_at = Time()
    changed = serializers.BooleanField(help_text="A later turn may have changed this statement.")

    def to_representation(self, instance: Result) -> dict[str, Any]:
        return {
            "source_id": instance.source_id,
            "external_id": instance.external_id,
            "chunk_id": instance.chunk_id,
            "text": instance.quote,
            "role": instance.role or None,
            "occurred_at": instance.occurred_at,
            "changed": instance.changed,
        }


class ProfileItemSerializer(serializers.Serializer[Any]):
    """This is a fact that the context holds. Its ids are those of its turn, or its own if it has no turn."""

    fact_id = serializers.UUIDField()
    source_id = serializers.UUIDField()
    external_id = serializers.CharField(allow_null=True)
    text = serializers.CharField()
    category = serializers.ChoiceField(Source.Category.values)
    occurred_at = Time()
    changed = serializers.BooleanField(help_text="A later turn may have changed this fact.")

    def to_representation(self, instance: Result) -> dict[str, Any]:
        return {
            "fact_id": instance.source_id,
            "source_id": instance.source_id,
            "external_id": instance.external_id,
            "text": instance.text,
            "category": instance.parts["category"],
            "occurred_at": instance.occurred_at,
            "changed": instance.changed,
            **(instance.noticed_in or {}),
        }


class SummaryItemSerializer(serializers.Serializer[Any]):
    """This is a line of a summary that the context holds."""

    id = serializers.UUIDField(source="source_id")
    text = serializers.CharField()
    cites = serializers.ListField(child=serializers.UUIDField(), help_text="The turns that are its evidence.")
    occurred_at = Time()


class AnswerSerializer(serializers.Serializer[Any]):
    recall_id = serializers.UUIDField()
    embedder = serializers.CharField()
    context = serializers.CharField(
        allow_null=True, help_text="The profile, quotes and documents, as text for a prompt."
    )  # type: ignore[assignment]
    degraded = serializers.BooleanField()
    empty_reason = serializers.ChoiceField(list(EmptyReason), allow_null=True)
    results = ResultSerializer(many=True)
    quotes = QuoteSerializer(many=True)
    profile = ProfileItemSerializer(many=True)
    summary = SummaryItemSerializer(many=True)


_ANSWER = AnswerSerializer()


def answer_as_json(answer: Answer) -> Any:
    """Return what the API would send, as plain JSON values."""
    return msgspec.to_builtins(_ANSWER.to_representation(answer))


class PartsSerializer(serializers.Serializer[Any]):
    """score = (match + neighbours) * substance * role * (1 + speaker + date) * recency * usage - gave_way"""

    meaning = serializers.FloatField(help_text="`similarity`, or more through the session or learning.")
    keywords = serializers.FloatField(help_text="BM25, from 0 to 1.")
    match = serializers.FloatField(help_text="meaning + (1 - meaning) * keywords")
    neighbours = serializers.FloatField(help_text="Gained from a better match close by in the session.")
    substance = serializers.FloatField(help_text="Under 1 for a turn that is very short or only asks.")
    role = serializers.FloatField(default=1.0, help_text="This is under 1 for what the assistant said.")
    speaker = serializers.FloatField(help_text="Over 0 when the query names the turn's speaker.")
    date = serializers.FloatField(help_text="Over 0 when the query names the turn's date.")
    recency = serializers.FloatField()
    usage = serializers.FloatField()
    gave_way = serializers.FloatField(help_text="Lost by a turn that is not the best one.")


class ExplainedResultSerializer(ResultSerializer):
    parts = PartsSerializer(required=False, help_text="With `explain`.")


class NearMissSerializer(serializers.Serializer[Any]):
    """A near miss has no text, because the receipt does not record that the caller was given it."""

    reason = serializers.ChoiceField(list(PUBLISHED_MISSES))
    chunk_id = serializers.UUIDField(source="result.chunk_id")
    source_id = serializers.UUIDField(source="result.source_id")
    external_id = serializers.CharField(source="result.external_id", allow_null=True)
    kind = serializers.ChoiceField(Source.Kind.values, source="result.kind")
    title = BlankAsNull(source="result.title")
    similarity = serializers.FloatField(source="result.similarity", allow_null=True)
    score = serializers.FloatField(source="result.score")
    parts = PartsSerializer(source="result.parts")


class ExplainedAnswerSerializer(AnswerSerializer):
    results = ExplainedResultSerializer(many=True)
    near_misses = NearMissSerializer(many=True, required=False, help_text="With `explain`.")


class AnswerRenderer(JSONRenderer):
    """Writes JSON with msgspec, which also knows ids and times, and is several times as fast."""

    def render(self, data: Any, *context: Any, **options: Any) -> bytes:
        return msgspec.json.encode(data)


class RecallView(TenantView):
    renderer_classes = (AnswerRenderer,)
    needs = {"POST": Permission.RECALL}

    @extend_schema("recall", request=RecallSerializer, responses=ExplainedAnswerSerializer)
    def post(self, request: Request) -> Response:
        """Find the memory that is relevant to a query.

        If nothing is found, the answer is a 200 with the reason.
        """
        asked = RecallRequest(**self.body(RecallSerializer))
        answer = recall(actor=self.actor, request=asked, idempotency=self.idempotency)
        return Response(
            ExplainedAnswerSerializer(answer).data if asked.explain else _ANSWER.to_representation(answer)
        )
