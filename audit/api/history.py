"""These routes show what memory held at a past time, and what changed between two times."""

from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from audit import spreadsheet
from audit.api.views import ListingView, OwnerQuery, RangeQuery, SheetQuery, page_or_sheet
from audit.history import ChangeKind, StateThen, changes, history
from recall.api.source_formats import VersionSerializer
from recall.models import Source
from recalld_core.api.fields import Identifier, PointInTime, Time, Words
from tenants.roles import Permission


class HistoryQuerySerializer(SheetQuery, OwnerQuery):
    at = PointInTime(required=False, help_text="The default is the present time.")
    contains = Words(
        help_text="Find this exact text, in any letter case. Without `at`, every version is searched."
    )
    collection = Identifier(required=False)


class HeldVersionSerializer(VersionSerializer):
    source_id = serializers.UUIDField()
    kind = serializers.ChoiceField(Source.Kind.values, source="source.kind")
    state = serializers.ChoiceField(
        list(StateThen), source="state_then", help_text="This was the state at that time."
    )


class ChangeSerializer(serializers.Serializer[Any]):
    sequence = serializers.IntegerField(help_text="This is the sequence number of the change's ledger entry.")
    at = Time()
    actor = serializers.CharField()
    change = serializers.ChoiceField(list(ChangeKind))
    source_id = serializers.UUIDField(allow_null=True)
    external_id = serializers.CharField(
        allow_null=True, help_text="This and the versions are null once the source is erased."
    )
    from_version = serializers.IntegerField(source="before.number", allow_null=True)
    to_version = serializers.IntegerField(source="after.number", allow_null=True)
    changed_fields = serializers.ListField(child=serializers.CharField())
    diff = serializers.CharField(
        help_text="Changed lines are marked `-` or `+`, among a few unchanged lines."
    )


class HistoryView(ListingView):
    needs = {"GET": Permission.HISTORY}

    @extend_schema(
        "list_history", parameters=[HistoryQuerySerializer], responses=page_or_sheet(HeldVersionSerializer)
    )
    def get(self, request: Request) -> HttpResponseBase:
        """List the sources as they stood at a time, or every version that held a text."""
        wanted = self.query(HistoryQuerySerializer)
        return self.listed(
            lambda: history(actor=self.actor, **wanted), HeldVersionSerializer, columns=spreadsheet.HISTORY
        )


class ChangesView(ListingView):
    needs = {"GET": Permission.HISTORY}

    @extend_schema("list_changes", parameters=[RangeQuery], responses=page_or_sheet(ChangeSerializer))
    def get(self, request: Request) -> HttpResponseBase:
        """List what changed between two times, oldest first."""
        wanted = self.query(RangeQuery)
        return self.listed(
            lambda: changes(actor=self.actor, **wanted), ChangeSerializer, columns=spreadsheet.CHANGES
        )
