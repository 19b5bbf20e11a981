from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from audit import spreadsheet
from audit.api.views import ListingView, OwnerQuery, RangeQuery, SheetQuery, Words, page_or_sheet
from audit.history import ChangeKind, StateThen, changes, history
from recall.api.source_formats import VersionSerializer
from recall.models import Source
from recalld_core.api.fields import Identifier, PointInTime, Time
from tenants.roles import Permission


class HistoryQuerySerializer(SheetQuery, OwnerQuery):
    at = PointInTime(required=False, help_text="Left out, it is now.")
    contains = Words(help_text="A literal text, in any case. With no `at`, every version is searched.")
    collection = Identifier(required=False)


class HeldVersionSerializer(VersionSerializer):
    source_id = serializers.UUIDField()
    kind = serializers.ChoiceField(Source.Kind.values, source="source.kind")
    state = serializers.ChoiceField(list(StateThen), source="state_then", help_text="At that time.")


class ChangeSerializer(serializers.Serializer[Any]):
    sequence = serializers.IntegerField(help_text="Of its ledger entry.")
    at = Time()
    actor = serializers.CharField()
    change = serializers.ChoiceField(list(ChangeKind))
    source_id = serializers.UUIDField(allow_null=True)
    external_id = serializers.CharField(allow_null=True, help_text="Null, like the versions, once erased.")
    from_version = serializers.IntegerField(source="before.number", allow_null=True)
    to_version = serializers.IntegerField(source="after.number", allow_null=True)
    changed_fields = serializers.ListField(child=serializers.CharField())
    diff = serializers.CharField(help_text="Lines marked `-` or `+`, among a few that are unchanged.")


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
