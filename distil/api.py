"""The routes for summaries, for the provenance of a derived text, and for the state of distilling."""

from typing import Any
from uuid import UUID

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from distil.queries import list_inputs, state_of_distilling
from recall.api.source_formats import ProvenanceSerializer, SourceSerializer
from recall.models import Version
from recall.sources.derived import summary_lines
from recalld_core.api.fields import BlankAsNull, Identifier, Time
from recalld_core.api.pagination import PageQuery
from recalld_core.errors import Invalid
from tenants.api import TenantView
from tenants.roles import Permission


class SummaryQuerySerializer(PageQuery):
    user_id = Identifier(required=False)
    case_id = Identifier(required=False)


class SummaryLineSerializer(serializers.Serializer[Version]):
    id = serializers.UUIDField(source="source_id")
    text = serializers.CharField()
    provenance = ProvenanceSerializer(source="source.provenance")
    user_id = serializers.CharField(source="scope.address.user_id", allow_null=True)
    case_id = serializers.CharField(source="scope.address.case_id", allow_null=True)
    audience = BlankAsNull(source="scope.audience")
    occurred_at = Time(help_text="The time of the last turn that it cites.")


class SummaryView(TenantView):
    needs = {"GET": Permission.READ}

    @extend_schema(
        "list_summary", parameters=[SummaryQuerySerializer], responses=SummaryLineSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        """List the lines of a user's or a case's summary, oldest first."""
        if not (whose := self.query(SummaryQuerySerializer)):
            raise Invalid.of_field("user_id", "Give a user_id or a case_id.")
        with self.reading():
            return self.page(summary_lines(actor=self.actor, **whose), SummaryLineSerializer)


class InputsView(TenantView):
    needs = {"GET": Permission.READ}

    @extend_schema("list_inputs", parameters=[PageQuery], responses=SourceSerializer(many=True))
    def get(self, request: Request, id: UUID) -> Response:
        """List the turns that a language model made this text from, each in the version that it read."""
        self.query(PageQuery)
        with self.reading():
            return self.page(list_inputs(actor=self.actor, source_id=id), SourceSerializer)


class DistillingSerializer(serializers.Serializer[Any]):
    chat_model = serializers.CharField(allow_null=True)
    tokens_used = serializers.IntegerField(help_text="In this calendar month, in UTC.")
    monthly_tokens = serializers.IntegerField()
    waiting_sessions = serializers.IntegerField()
    failed_turns = serializers.IntegerField(help_text="The model gave no usable reply for these.")
    obstacle = BlankAsNull(help_text="What distilling is waiting on, such as the budget or an outage.")


class DistillingView(TenantView):
    needs = {"GET": Permission.READ_SETTINGS}

    @extend_schema("get_distilling", responses=DistillingSerializer)
    def get(self, request: Request) -> Response:
        """Tell what distilling has cost this month, and what it has left to do."""
        with self.reading():
            return Response(DistillingSerializer(state_of_distilling(actor=self.actor)).data)


urlpatterns = [
    path("summary", SummaryView.as_view()),
    path("sources/<uuid:id>/inputs", InputsView.as_view()),
    path("distilling", DistillingView.as_view()),
]
