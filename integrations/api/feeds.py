"""The routes under `/v1/feeds`."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from integrations.feeds import manage
from integrations.models import Feed
from recall.models.sources import DEFAULT_COLLECTION
from recalld_core.api.fields import BlankAsNull, Identifier, StrictSerializer, Text, Time
from recalld_core.api.pagination import PageQuery
from recalld_core.outbound import MAX_URL_CHARS
from tenants.api import TenantView
from tenants.roles import Permission


class IntervalSerializer(StrictSerializer):
    interval_minutes = serializers.IntegerField(
        required=False,
        min_value=manage.SHORTEST_INTERVAL,
        max_value=manage.LONGEST_INTERVAL,
        help_text="The time between two passes. The default is a day.",
    )


class NewFeedSerializer(IntervalSerializer):
    url = Text(most=MAX_URL_CHARS, blank=False, help_text="The address of a page, a file or a sitemap.")
    collection = Identifier(default=DEFAULT_COLLECTION)
    audience = Identifier(required=False, allow_null=True, help_text="Without it, every user sees the pages.")


class FeedChangeSerializer(IntervalSerializer):
    paused = serializers.BooleanField(required=False)


class DeleteFeedQuery(StrictSerializer):
    withdraw = serializers.BooleanField(required=False, help_text="Also withdraw the feed's sources.")


class FeedPageQuery(PageQuery):
    failed = serializers.BooleanField(required=False, help_text="Whether the page has an error.")


class FeedCountsSerializer(serializers.Serializer[Any]):
    pages = serializers.IntegerField(help_text="The feed lists this many pages.")
    stored = serializers.IntegerField(help_text="This many pages have a source.")
    failed = serializers.IntegerField(help_text="This many addresses have an error.")


class FeedSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    url = serializers.CharField()
    collection = serializers.CharField()
    audience = BlankAsNull()
    interval_minutes = serializers.IntegerField()
    paused = serializers.BooleanField()
    kind = BlankAsNull(help_text="This is `page` or `sitemap`, or null until the address has been read.")
    status = serializers.ChoiceField(Feed.Status.values)
    error = BlankAsNull(help_text="What went wrong in the last pass. The last good versions go on serving.")
    counts = FeedCountsSerializer()
    created_at = Time()
    fetched_at = Time(allow_null=True, help_text="When the last pass ended.")
    next_fetch_at = Time(allow_null=True)


class FeedPageSerializer(serializers.Serializer[Any]):
    url = serializers.CharField()
    is_sitemap = serializers.BooleanField()
    source_id = serializers.UUIDField(allow_null=True)
    error = BlankAsNull()
    checked_at = Time(allow_null=True)


class FeedsView(TenantView):
    needs = {"GET": Permission.READ_FEEDS, "POST": Permission.MANAGE_FEEDS}

    @extend_schema("list_feeds", parameters=[PageQuery], responses=FeedSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List feeds, newest first."""
        self.query(PageQuery)
        with self.reading():
            return self.page(manage.list_feeds(actor=self.actor), FeedSerializer)

    @extend_schema("create_feed", request=NewFeedSerializer, responses={201: FeedSerializer})
    def post(self, request: Request) -> Response:
        """Add a feed. The worker fetches it at once, and then on its schedule."""
        body = self.body(NewFeedSerializer)
        feed = manage.create_feed(actor=self.actor, idempotency=self.idempotency, **body)
        return Response(FeedSerializer(feed).data, status=201)


class FeedView(TenantView):
    needs = {
        "GET": Permission.READ_FEEDS,
        "PATCH": Permission.MANAGE_FEEDS,
        "DELETE": Permission.MANAGE_FEEDS,
    }

    @extend_schema("get_feed", responses=FeedSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        with self.reading():
            return Response(FeedSerializer(manage.get_feed(actor=self.actor, feed_id=id)).data)

    @extend_schema("change_feed", request=FeedChangeSerializer, responses=FeedSerializer)
    def patch(self, request: Request, id: UUID) -> Response:
        """Pause or resume a feed, or change its interval."""
        feed = manage.change_feed(actor=self.actor, feed_id=id, **self.body(FeedChangeSerializer))
        return Response(FeedSerializer(feed).data)

    @extend_schema("delete_feed", parameters=[DeleteFeedQuery], responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """Delete a feed. Its sources stay in use, unless `withdraw` is true."""
        manage.delete_feed(actor=self.actor, feed_id=id, **self.query(DeleteFeedQuery))
        return Response(status=204)


class FetchView(TenantView):
    needs = {"POST": Permission.MANAGE_FEEDS}

    @extend_schema("fetch_feed", request=None, responses={202: FeedSerializer})
    def post(self, request: Request, id: UUID) -> Response:
        """Queue a pass now. The feed's `status` is `fetching` until the pass has ended."""
        self.body(StrictSerializer)
        feed = manage.fetch_now(actor=self.actor, feed_id=id, idempotency=self.idempotency)
        return Response(FeedSerializer(feed).data, status=202)


class PagesView(TenantView):
    needs = {"GET": Permission.READ_FEEDS}

    @extend_schema("list_feed_pages", parameters=[FeedPageQuery], responses=FeedPageSerializer(many=True))
    def get(self, request: Request, id: UUID) -> Response:
        """List a feed's addresses, each with its source or its error."""
        query = self.query(FeedPageQuery)
        with self.reading():
            return self.page(manage.list_pages(actor=self.actor, feed_id=id, **query), FeedPageSerializer)
