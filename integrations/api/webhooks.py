"""The routes under `/v1/webhooks`."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from integrations.models import Delivery
from integrations.webhooks import manage
from integrations.webhooks.events import Event
from recalld_core.api.fields import Batch, BlankAsNull, StrictSerializer, Text, Time
from recalld_core.api.pagination import PageQuery
from recalld_core.outbound import MAX_URL_CHARS
from tenants.api import TenantView
from tenants.roles import Permission

EVENTS = [event.value for event in Event]


class NewWebhookSerializer(StrictSerializer):
    url = Text(most=MAX_URL_CHARS, blank=False)
    events = Batch(
        child=serializers.ChoiceField(EVENTS), required=False, help_text="If it is empty, all types are sent."
    )


class WebhookChangeSerializer(NewWebhookSerializer):
    paused = serializers.BooleanField(required=False, help_text="Events wait while a webhook is paused.")


class DeliveryQuery(PageQuery):
    status = serializers.ChoiceField(Delivery.Status.values, required=False)


class WebhookSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    url = serializers.CharField()
    events = serializers.ListField(child=serializers.ChoiceField(EVENTS))
    paused = serializers.BooleanField()
    error = BlankAsNull(help_text="Why the delivery that is being retried last failed.")
    created_at = Time()


class SavedWebhookSerializer(WebhookSerializer):
    secret = serializers.CharField(
        allow_null=True, help_text="The signing secret. It is shown once, by the request that made it."
    )


class DeliverySerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    event_id = serializers.UUIDField(help_text="This is sent in the header `webhook-id`.")
    type = serializers.ChoiceField(EVENTS)
    timestamp = Time(source="at")
    sequence = serializers.IntegerField()
    payload = serializers.DictField(source="data", help_text="This is sent as the event's `data`.")
    status = serializers.ChoiceField(Delivery.Status.values)
    attempts = serializers.IntegerField()
    error = BlankAsNull()
    last_attempt_at = Time(allow_null=True)
    next_attempt_at = Time(allow_null=True)


def _with_secret(saved: manage.Saved, *, status: int = 200) -> Response:
    body = {**WebhookSerializer(saved.webhook).data, "secret": saved.secret}
    return Response(body, status=status, headers={"Cache-Control": "no-store"})


class _OwnersView(TenantView):
    needs = dict.fromkeys(("GET", "POST", "PATCH", "DELETE"), Permission.MANAGE)


class WebhooksView(_OwnersView):
    @extend_schema("list_webhooks", parameters=[PageQuery], responses=WebhookSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List webhooks, newest first."""
        self.query(PageQuery)
        with self.reading():
            return self.page(manage.list_webhooks(actor=self.actor), WebhookSerializer)

    @extend_schema("create_webhook", request=NewWebhookSerializer, responses={201: SavedWebhookSerializer})
    def post(self, request: Request) -> Response:
        """Add a webhook, which is sent the events that happen from now on."""
        body = self.body(NewWebhookSerializer)
        saved = manage.create_webhook(actor=self.actor, idempotency=self.idempotency, **body)
        return _with_secret(saved, status=201)


class WebhookView(_OwnersView):
    @extend_schema("get_webhook", responses=WebhookSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        with self.reading():
            return Response(WebhookSerializer(manage.get_webhook(actor=self.actor, webhook_id=id)).data)

    @extend_schema("change_webhook", request=WebhookChangeSerializer, responses=SavedWebhookSerializer)
    def patch(self, request: Request, id: UUID) -> Response:
        """Change, pause or resume a webhook. Resuming an imported one makes its new `secret`."""
        body = self.body(WebhookChangeSerializer, partial=True)
        return _with_secret(manage.change_webhook(actor=self.actor, webhook_id=id, **body))

    @extend_schema("delete_webhook", responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        manage.delete_webhook(actor=self.actor, webhook_id=id)
        return Response(status=204)


class SecretView(_OwnersView):
    @extend_schema("replace_webhook_secret", request=None, responses=SavedWebhookSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Make a new secret, which signs every attempt from now on."""
        self.body(StrictSerializer)
        saved = manage.replace_secret(actor=self.actor, webhook_id=id, idempotency=self.idempotency)
        return _with_secret(saved)


class DeliveriesView(_OwnersView):
    @extend_schema("list_deliveries", parameters=[DeliveryQuery], responses=DeliverySerializer(many=True))
    def get(self, request: Request, id: UUID) -> Response:
        """List a webhook's deliveries, newest first."""
        query = self.query(DeliveryQuery)
        with self.reading():
            return self.page(
                manage.list_deliveries(actor=self.actor, webhook_id=id, **query), DeliverySerializer
            )


class ReplayView(_OwnersView):
    @extend_schema("replay_delivery", request=None, responses={202: DeliverySerializer})
    def post(self, request: Request, id: UUID, delivery_id: UUID) -> Response:
        """Send an event again, with the same `webhook-id`."""
        self.body(StrictSerializer)
        delivery = manage.replay(
            actor=self.actor, webhook_id=id, delivery_id=delivery_id, idempotency=self.idempotency
        )
        return Response(DeliverySerializer(delivery).data, status=202)
