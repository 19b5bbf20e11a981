"""This route takes feedback on a recall."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from feedback.models import Signal
from feedback.signals import give_feedback
from recalld_core.api.fields import Batch, BlankAsNull, Label, StrictSerializer, Uuid
from tenants.api import TenantView
from tenants.roles import Permission


class FeedbackSerializer(StrictSerializer):
    recall_id = Uuid()
    signal = serializers.ChoiceField(Signal.Kind.values)
    chunk_ids = Batch(
        child=Uuid(), required=False, help_text="By default, the signal applies to all the hits."
    )
    comment = Label()


class SignalSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    recall_id = serializers.UUIDField(source="receipt_id")
    signal = serializers.ChoiceField(Signal.Kind.values, source="kind")
    inferred = serializers.BooleanField(
        help_text="The signal was inferred from the session, not given by a caller."
    )
    chunk_ids = serializers.ListField(
        child=serializers.UUIDField(), help_text="The signal applies to these hits."
    )
    named = serializers.BooleanField(help_text="This is true if the caller chose the hits.")
    comment = BlankAsNull()
    actor = serializers.CharField()
    at = serializers.DateTimeField()


class FeedbackView(TenantView):
    needs = {"POST": Permission.FEEDBACK}

    @extend_schema("give_feedback", request=FeedbackSerializer, responses={201: SignalSerializer})
    def post(self, request: Request) -> Response:
        """Say how a recall went. A new thumb replaces this key's earlier one on the same recall."""
        fields = self.body(FeedbackSerializer)
        signal = give_feedback(actor=self.actor, idempotency=self.idempotency, **fields)
        return Response(SignalSerializer(signal).data, status=201)
