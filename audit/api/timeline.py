from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from audit.api.receipts import ReceiptSerializer
from audit.api.views import ListingView
from audit.queries.timeline import EVENT_TYPES, Event, timeline
from feedback.api.signals import SignalSerializer
from recall.api.source_formats import SourceSerializer
from recalld_core.api.fields import Time
from recalld_core.api.pagination import PageQuery
from recalld_core.listing import Listing
from tenants.roles import Permission


class TimelineQuerySerializer(PageQuery):
    order = serializers.ChoiceField(["oldest", "newest"], default="oldest", help_text="Which comes first.")


class EventSerializer(serializers.Serializer[Any]):
    """One of `source`, `recall` and `signal` is given, as `type` says."""

    type = serializers.ChoiceField(EVENT_TYPES)
    at = Time()
    source = SourceSerializer(source="version", allow_null=True)  # type: ignore[assignment]
    recall = ReceiptSerializer(source="told", allow_null=True)
    signal = SignalSerializer(allow_null=True)


class TimelineView(ListingView):
    needs = {"GET": Permission.READ}

    @extend_schema(
        "list_timeline", parameters=[TimelineQuerySerializer], responses=EventSerializer(many=True)
    )
    def get(self, request: Request, id: UUID) -> HttpResponseBase:
        """List a case's turns, documents, recalls and signals in order. An app key gets the first two."""
        order = self.query(TimelineQuerySerializer)["order"]

        def find() -> Listing[Event]:
            events = timeline(actor=self.actor, case_id=id)
            return events.reversed() if order == "newest" else events

        return self.listed(find, EventSerializer)
