"""These routes open coherence reviews, record verdicts and sign reviews off."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit.api.views import ListingView
from audit.models import ReviewItem
from audit.reviews.queries import get_review, list_reviews, review_items
from audit.reviews.workflow import compare, judge, open_review, sign_off, undo
from recall.models import Source
from recalld_core.api.fields import BlankAsNull, Label, StrictSerializer, Text, Time, Uuid
from recalld_core.api.pagination import LARGEST_PAGE, PageQuery
from tenants.api import TenantView
from tenants.roles import Permission


class NewReviewSerializer(StrictSerializer):
    size = serializers.IntegerField(
        required=False,
        min_value=1,
        max_value=LARGEST_PAGE,
        help_text="The default is the tenant's `review_sample`.",
    )


class VerdictSerializer(StrictSerializer):
    verdict = serializers.ChoiceField(
        ReviewItem.Verdict.values,
        help_text="`outdated` and `wrong` withdraw and block the whole source, if it still has this text.",
    )
    note = Label()


class OriginalSerializer(StrictSerializer):
    source_id = Uuid()
    text = Text(
        most=settings.LIMITS.text_chars,
        blank=False,
        help_text="Give the text of the original as it is today.",
    )


class ReviewSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    opened_at = Time()
    opened_by = serializers.CharField()
    signed_off_at = Time(allow_null=True)
    signed_off_by = BlankAsNull()
    tally = serializers.DictField(
        child=serializers.IntegerField(), help_text="This counts the review's items by verdict."
    )


class ReviewItemSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    position = serializers.IntegerField()
    chunk_id = serializers.UUIDField()
    source_id = serializers.UUIDField(source="chunk.version.source_id")
    external_id = serializers.CharField(source="chunk.version.external_id", allow_null=True)
    version = serializers.IntegerField(source="chunk.version.number")
    state = serializers.ChoiceField(
        Source.State.values,
        source="chunk.version.source.state",
        help_text="This is the source's present state.",
    )
    title = BlankAsNull(source="chunk.version.title")
    origin = BlankAsNull(source="chunk.version.origin")
    text = serializers.CharField(source="chunk.passage.text")
    usage = serializers.IntegerField(help_text="This many recalls returned the chunk and went well.")
    bad = serializers.IntegerField(help_text="This many recalls returned the chunk and went badly.")
    unverified_days = serializers.IntegerField()
    reasons = serializers.ListField(child=serializers.ChoiceField(ReviewItem.Reason.values))
    in_original = serializers.BooleanField(
        allow_null=True, help_text="This is null until the original is fetched or given."
    )
    closest = BlankAsNull(help_text="If the original lacks the chunk, this is its most similar stretch.")
    origin_check = BlankAsNull(
        help_text="What fetching the origin found: `pending`, `same`, `changed`, `gone` or `failed`."
    )
    origin_detail = BlankAsNull(help_text="The lines of the origin that differ, or why it was not fetched.")
    verdict = BlankAsNull()
    note = BlankAsNull()
    judged_by = BlankAsNull()
    judged_at = Time(allow_null=True)


class ComparisonSerializer(serializers.Serializer[Any]):
    results = ReviewItemSerializer(many=True)


class ReviewsView(ListingView):
    needs = {"GET": Permission.READ_LEARNING, "POST": Permission.REVIEW}

    @extend_schema("list_reviews", parameters=[PageQuery], responses=ReviewSerializer(many=True))
    def get(self, request: Request) -> HttpResponseBase:
        """List coherence reviews, newest first."""
        self.query(PageQuery)
        return self.listed(lambda: list_reviews(actor=self.actor), ReviewSerializer)

    @extend_schema("open_review", request=NewReviewSerializer, responses={201: ReviewSerializer})
    def post(self, request: Request) -> Response:
        """Open a review now, without waiting for the monthly one."""
        review = open_review(actor=self.actor, idempotency=self.idempotency, **self.body(NewReviewSerializer))
        return Response(ReviewSerializer(review).data, status=201)


class ReviewView(TenantView):
    needs = {"GET": Permission.READ_LEARNING}

    @extend_schema("get_review", responses=ReviewSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        with self.reading():
            return Response(ReviewSerializer(get_review(actor=self.actor, review_id=id)).data)


class ItemsView(ListingView):
    needs = {"GET": Permission.READ_LEARNING}

    @extend_schema("list_review_items", parameters=[PageQuery], responses=ReviewItemSerializer(many=True))
    def get(self, request: Request, id: UUID) -> HttpResponseBase:
        """List a review's sampled chunks, starting with those that most need a check."""
        self.query(PageQuery)
        return self.listed(lambda: review_items(actor=self.actor, review_id=id), ReviewItemSerializer)


class VerdictView(TenantView):
    needs = {"POST": Permission.REVIEW, "DELETE": Permission.REVIEW}

    @extend_schema("give_verdict", request=VerdictSerializer, responses=ReviewItemSerializer)
    def post(self, request: Request, id: UUID, item_id: UUID) -> Response:
        body = self.body(VerdictSerializer)
        item = judge(actor=self.actor, review_id=id, item_id=item_id, idempotency=self.idempotency, **body)
        return Response(ReviewItemSerializer(item).data)

    @extend_schema("undo_verdict", responses={200: ReviewItemSerializer})
    def delete(self, request: Request, id: UUID, item_id: UUID) -> Response:
        """Take a verdict back. The source is restored, if this verdict alone kept it blocked."""
        return Response(ReviewItemSerializer(undo(actor=self.actor, review_id=id, item_id=item_id)).data)


class CompareView(TenantView):
    needs = {"POST": Permission.REVIEW}

    @extend_schema("compare_with_original", request=OriginalSerializer, responses=ComparisonSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Mark which of a source's sampled chunks no longer appear in its original. Nothing is judged."""
        body = self.body(OriginalSerializer)
        items = compare(actor=self.actor, review_id=id, idempotency=self.idempotency, **body)
        return Response(ComparisonSerializer({"results": items}).data)


class SignOffView(TenantView):
    needs = {"POST": Permission.REVIEW}

    @extend_schema("sign_off_review", request=None, responses=ReviewSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Close a review in which every item has been judged or skipped."""
        self.body(StrictSerializer)
        return Response(
            ReviewSerializer(sign_off(actor=self.actor, review_id=id, idempotency=self.idempotency)).data
        )
