"""The API's route for recording the turns of a conversation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from recall.api import source_formats
from recall.api.source_formats import WIDEN
from recall.models import Version
from recall.models.scopes import ScopeKey
from recall.models.sources import USER
from recall.retrieval.chats import prepare_next_recall
from recall.sources import reasoning, turns
from recall.sources.drafts import Draft
from recall.sources.write import write
from recalld_core.api.fields import (
    Batch,
    Identifier,
    Metadata,
    StrictSerializer,
    Text,
    Time,
    Uuid,
    storable_json,
    too_large,
)
from tenants.api import TenantView
from tenants.roles import Permission

MESSAGE_DEPTH = 32
PLACING = ("user_id", "case_id", "session_id", "audience", "collection")
DETAILS = (*PLACING, "external_id", "occurred_at", "expires_at", "metadata", "widen")
MISNAMED_CONTENT = ("text", "message", "value")


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "array", "items": {}}]})
class MessageContent(serializers.Field[Any, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str | list):
            raise ValidationError("Give a string, or a list of parts.")
        return data


class Placing(serializers.Serializer[Any]):
    """These fields can be given once for the whole request, or separately for each turn."""

    user_id = Identifier(required=False, allow_null=True)
    case_id = Identifier(required=False, allow_null=True)
    session_id = Identifier(required=False, allow_null=True)
    audience = Identifier(required=False, allow_null=True)
    collection = Identifier(required=False)


class TurnSerializer(Placing):
    """A chat message, or a `prompt` with its `response`. Any other field is kept as it is."""

    role = Identifier(required=False, allow_null=True, help_text="LangChain's `type` can stand for it.")
    content = MessageContent(required=False, allow_null=True)
    prompt = MessageContent(required=False, allow_null=True)
    response = MessageContent(required=False, allow_null=True)
    speaker = Text(most=settings.LIMITS.id_chars, required=False, allow_null=True)
    name = Text(most=settings.LIMITS.id_chars, required=False, allow_null=True, help_text="As `speaker`.")
    external_id = Identifier(
        required=False, allow_null=True, help_text="One that its user and session have corrects that turn."
    )
    occurred_at = Time(required=False, allow_null=True)
    expires_at = Time(required=False, allow_null=True)
    metadata = Metadata(required=False, allow_null=True)
    recall_ids = Batch(child=Uuid(), required=False, allow_null=True, help_text="What an answer drew on.")
    index = serializers.BooleanField(required=False, allow_null=True, help_text="Whether it can be recalled.")
    index_text = Text(most=settings.LIMITS.text_chars, required=False, allow_null=True)
    widen = serializers.BooleanField(required=False, allow_null=True, help_text=WIDEN)

    def to_internal_value(self, data: Any) -> Any:
        fields = super().to_internal_value(data)
        message = storable_json(data, depth=MESSAGE_DEPTH)
        _check_shape(message)
        # SDKs write null for fields that they do not have, so null is treated here as left out.
        details = {name: fields[name] for name in DETAILS if fields.get(name) is not None}
        draft = turns.draft_of_turn(message)
        if len(str(draft.text)) > (limit := settings.LIMITS.text_chars):
            raise too_large(f"Its text has more than {limit:,} characters.")
        return {"draft": draft, "details": details}


def _check_shape(turn: Mapping[str, Any]) -> None:
    if not isinstance(turn.get("index"), bool | None):
        raise ValidationError({"index": ["Give true or false."]})
    if turns.is_pair(turn):
        if turn.get("content") is not None:
            raise ValidationError({"content": ["Give either content, or a prompt and its response."]})
        return
    message, role = turns.unwrapped(turn), turns.role_of(turn)
    has_content = bool(message.keys() & {"content", "parts", "index_text", "audio", "transcript"})
    misnamed = not has_content and any(message.get(name) for name in MISNAMED_CONTENT)
    if not role:
        if not isinstance(message.get("type"), str):
            raise ValidationError({"role": ["Give a role, or else a prompt and its response."]})
        decided = turn.get("index") is not None or turn.get("index_text") or reasoning.is_part(message)
        if not decided and (misnamed or turns.text_of(turn).strip()):
            advice = 'Without a role this text would never be recalled. Give one, or say "index": false.'
            raise ValidationError({"role": [advice]})
    elif role == USER and not has_content:
        raise ValidationError({"content": ["A user's turn needs content."]})
    elif misnamed and role not in turns.UNINDEXED_ROLES and turn.get("index") is not False:
        advice = 'Only text under this name is recalled. Give it here, or say "index": false.'
        raise ValidationError({"content": [advice]})


class TurnsSerializer(Placing, StrictSerializer):
    turns = Batch(child=TurnSerializer(), allow_empty=False)
    widen = serializers.BooleanField(required=False, help_text=WIDEN)
    wait = serializers.BooleanField(default=True, help_text="False queues the indexing.")


class TurnsView(TenantView):
    needs = {"POST": Permission.WRITE}

    @extend_schema("add_turns", request=TurnsSerializer, responses=source_formats.WRITTEN_BATCH)
    def post(self, request: Request) -> Response:
        """Record the turns of a conversation, in order. Either all of them are stored, or none is."""
        body = self.body(TurnsSerializer)
        placing = {name: body[name] for name in (*PLACING, "widen") if body.get(name) is not None}
        drafts: list[Draft] = [replace(turn["draft"], **placing | turn["details"]) for turn in body["turns"]]
        written = write(
            actor=self.actor, drafts=drafts, wait=body["wait"], batch="turns", idempotency=self.idempotency
        )
        if written[-1].status == Version.Status.READY:
            whose = drafts[-1].address_over(ScopeKey())
            prepare_next_recall(
                [each.id for each in written],
                tenant=self.actor.tenant,
                user_id=whose.user_id,
                case_id=whose.case_id,
            )
        return source_formats.many(written)
