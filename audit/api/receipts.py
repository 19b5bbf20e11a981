"""These routes show what recalls returned: receipts, exposure, answers and the timeline of a case."""

from datetime import MAXYEAR, MINYEAR, UTC, datetime
from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit import spreadsheet
from audit.answers import answers, subject_of
from audit.api.views import ListingView, OwnerQuery, RangeQuery, SheetQuery, page_or_sheet
from audit.exposure import Via, exposure
from audit.receipts import get_receipt, list_receipts
from audit.timeline import EVENT_TYPES, Event, timeline
from feedback.api.signals import SignalSerializer
from recall.api.recall import ResultSerializer
from recall.api.source_formats import SourceSerializer
from recall.models import Receipt
from recall.retrieval.answers import Basis
from recalld_core.api.fields import BlankAsNull, Identifier, Number, Time, Uuid, Words
from recalld_core.api.pagination import PageQuery
from recalld_core.listing import Listing
from tenants.api import TenantView
from tenants.roles import Permission


class ReceiptQuerySerializer(RangeQuery, OwnerQuery):
    session_id = Identifier(required=False)
    purpose = serializers.ChoiceField(Receipt.Purpose.values, required=False)


class ExposureQuerySerializer(SheetQuery):
    version = serializers.IntegerField(
        required=False,
        min_value=1,
        help_text="Select this version's chunks, in every version that has the same words.",
    )
    chunk_id = Uuid(required=False, help_text="Select this chunk's text, in every version that kept it.")


class GivenResultSerializer(serializers.Serializer[Any]):
    """This is a result as the recall returned it. An erased result keeps only its ids and scores."""

    chunk_id = serializers.UUIDField(source="hit.chunk_id")
    source_id = serializers.UUIDField(source="hit.source_id")
    similarity = serializers.FloatField(source="hit.similarity", allow_null=True)
    score = serializers.FloatField(source="hit.score")
    parts = serializers.DictField(source="hit.parts")
    replaced = serializers.BooleanField(help_text="The text is no longer in the source's current version.")
    erased = serializers.BooleanField()

    def get_fields(self) -> dict[str, Any]:
        erasable = ResultSerializer().get_fields()
        for name, field in erasable.items():
            field.source, field.allow_null = f"result.{name}", True
        return {**erasable, **super().get_fields()}


class AskedSerializer(serializers.Serializer[Any]):
    recall_id = serializers.UUIDField(source="receipt.id")
    at = Time(source="receipt.at")
    actor = serializers.CharField(source="receipt.actor")
    user_id = serializers.CharField(source="receipt.user.external_id", allow_null=True)
    case_id = serializers.CharField(source="receipt.case.external_id", allow_null=True)
    session_id = serializers.CharField(source="receipt.session.external_id", allow_null=True)
    query = serializers.CharField(source="receipt.query")


class ReceiptSerializer(AskedSerializer):
    id = serializers.UUIDField(source="receipt.id")
    purpose = serializers.ChoiceField(Receipt.Purpose.values, source="receipt.purpose")
    exchange_id = BlankAsNull(source="receipt.exchange_id")
    request = serializers.DictField(
        source="receipt.request", help_text="These options differed from the defaults."
    )
    learn = serializers.BooleanField(source="receipt.learn")
    embedder = serializers.CharField(source="receipt.embedder")
    run_id = serializers.UUIDField(
        source="receipt.run_id", allow_null=True, help_text="This scoring run was in force."
    )
    policy = serializers.DictField(source="receipt.policy")
    empty_reason = BlankAsNull(source="receipt.empty_reason")
    degraded = serializers.BooleanField(source="receipt.degraded")
    sealed_in = serializers.IntegerField(
        source="receipt.sealed_in", allow_null=True, help_text="This ledger entry holds the receipt's digest."
    )
    context = serializers.CharField(allow_null=True, help_text="Text that has been erased since is left out.")  # type: ignore[assignment]
    results = GivenResultSerializer(many=True)
    quotes = GivenResultSerializer(many=True, help_text="The context quoted a part of these turns too.")
    profile = GivenResultSerializer(many=True, help_text="The context held these facts.")
    summary = GivenResultSerializer(many=True, help_text="The context held these lines of a summary.")
    signals = SignalSerializer(many=True)


class ExposureSerializer(AskedSerializer):
    version = serializers.IntegerField()
    via = serializers.ChoiceField(list(Via))
    chunk_ids = serializers.ListField(child=serializers.UUIDField())
    answer_ids = serializers.ListField(
        child=serializers.UUIDField(), help_text="These turns, or these derived texts, passed the text on."
    )


class ReceiptsView(ListingView):
    needs = {"GET": Permission.HISTORY}

    @extend_schema(
        "list_recalls", parameters=[ReceiptQuerySerializer], responses=page_or_sheet(ReceiptSerializer)
    )
    def get(self, request: Request) -> HttpResponseBase:
        """List the receipts of recalls, newest first."""
        wanted = self.query(ReceiptQuerySerializer)
        return self.listed(
            lambda: list_receipts(actor=self.actor, **wanted), ReceiptSerializer, columns=spreadsheet.RECEIPTS
        )


class ReceiptView(TenantView):
    needs = {"GET": Permission.HISTORY}

    @extend_schema("get_recall", responses=ReceiptSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        """Return a recall's receipt, which says who asked what and which context they were given."""
        with self.reading():
            return Response(ReceiptSerializer(get_receipt(actor=self.actor, recall_id=id)).data)


class ExposureView(ListingView):
    needs = {"GET": Permission.HISTORY}

    @extend_schema(
        "list_exposure", parameters=[ExposureQuerySerializer], responses=page_or_sheet(ExposureSerializer)
    )
    def get(self, request: Request, id: UUID) -> HttpResponseBase:
        """List the live recalls that were given a source, or an answer based on it, oldest first."""
        wanted = self.query(ExposureQuerySerializer)
        return self.listed(
            lambda: exposure(actor=self.actor, source_id=id, **wanted),
            ExposureSerializer,
            columns=spreadsheet.EXPOSURE,
        )


class TimelineQuerySerializer(PageQuery):
    order = serializers.ChoiceField(
        ["oldest", "newest"], default="oldest", help_text="This says which event comes first."
    )


class EventSerializer(serializers.Serializer[Any]):
    """Each event has one of `source`, `recall` and `signal`, as its `type` says."""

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
        """List a case's turns, documents, recalls and signals in order, after the lines of its summary.

        An app key gets no recalls and no signals.
        """
        order = self.query(TimelineQuerySerializer)["order"]

        def find() -> Listing[Event]:
            top = datetime(MAXYEAR if order == "newest" else MINYEAR, 6, 1, tzinfo=UTC)
            events = timeline(actor=self.actor, case_id=id, summary_at=top)
            return events.reversed() if order == "newest" else events

        return self.listed(find, EventSerializer)


class AnswerQuerySerializer(RangeQuery, OwnerQuery):
    q = Words(help_text="Find answers that have all these words, or are close to them in meaning.")
    threshold = Number(
        min_value=-1,
        max_value=1,
        required=False,
        help_text="This is the least similarity to `q`. The default is the tenant's floor.",
    )


class DrawnOnSerializer(serializers.Serializer[Any]):
    source_id = serializers.UUIDField()
    chunk_id = serializers.UUIDField()
    external_id = serializers.CharField(allow_null=True)
    version = serializers.IntegerField(allow_null=True)
    replaced = serializers.BooleanField()
    erased = serializers.BooleanField()


class CitedSerializer(serializers.Serializer[Any]):
    recall_id = serializers.UUIDField()
    at = Time(allow_null=True, help_text="The time is null once the receipt is gone.")
    sources = DrawnOnSerializer(many=True)


class SaidSerializer(serializers.Serializer[Any]):
    source_id = serializers.UUIDField(source="version.source_id")
    version = serializers.IntegerField(source="version.number")
    occurred_at = Time(source="version.occurred_at")
    user_id = serializers.CharField(source="version.scope.address.user_id", allow_null=True)
    case_id = serializers.CharField(source="version.scope.address.case_id", allow_null=True)
    session_id = serializers.CharField(source="version.source.session_name", allow_null=True)
    text = serializers.CharField(source="version.text")
    linked = serializers.BooleanField(help_text="This is false if the answer was sent with no `recall_ids`.")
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
            columns=spreadsheet.ANSWERS,
        )
