from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from audit import columns
from audit.api.views import ListingView, PartyQuery, RangeQuery, Words, page_or_sheet
from audit.queries.answers import answers, subject_of
from recall.retrieval.answers import Basis
from recalld_core.api.fields import Number, Time
from tenants.roles import Permission


class AnswerQuerySerializer(RangeQuery, PartyQuery):
    q = Words(help_text="Answers that have all these words, or are close to them in meaning.")
    threshold = Number(min_value=-1, max_value=1, required=False, help_text="How close. At first, the floor.")


class DrawnOnSerializer(serializers.Serializer[Any]):
    source_id = serializers.UUIDField()
    chunk_id = serializers.UUIDField()
    external_id = serializers.CharField(allow_null=True)
    version = serializers.IntegerField(allow_null=True)
    replaced = serializers.BooleanField()
    erased = serializers.BooleanField()


class CitedSerializer(serializers.Serializer[Any]):
    recall_id = serializers.UUIDField()
    at = Time(allow_null=True, help_text="Null once its receipt is gone.")
    sources = DrawnOnSerializer(many=True)


class SaidSerializer(serializers.Serializer[Any]):
    source_id = serializers.UUIDField(source="version.source_id")
    version = serializers.IntegerField(source="version.number")
    occurred_at = Time(source="version.occurred_at")
    user_id = serializers.CharField(source="version.scope.address.user_id", allow_null=True)
    case_id = serializers.CharField(source="version.scope.address.case_id", allow_null=True)
    session_id = serializers.CharField(source="version.source.session_name", allow_null=True)
    text = serializers.CharField(source="version.text")
    linked = serializers.BooleanField(help_text="False if it was sent with no `recall_ids`.")
    basis = serializers.ChoiceField(list(Basis))
    recalls = CitedSerializer(many=True)


class AnswersView(ListingView):
    needs = {"GET": Permission.HISTORY}

    @extend_schema(
        "list_answers", parameters=[AnswerQuerySerializer], responses=page_or_sheet(SaidSerializer)
    )
    def get(self, request: Request) -> HttpResponseBase:
        """List all that the assistant said on a subject, oldest first, with what each answer drew on."""
        wanted = self.query(AnswerQuerySerializer)
        q, threshold = wanted.pop("q", None), wanted.pop("threshold", None)
        subject = subject_of(actor=self.actor, q=q, threshold=threshold) if q else None
        return self.listed(
            lambda: answers(actor=self.actor, subject=subject, **wanted),
            SaidSerializer,
            columns=columns.ANSWERS,
        )
