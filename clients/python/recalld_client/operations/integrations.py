"""These operations cover feeds and webhooks."""

from typing import Unpack

from recalld_client import shapes
from recalld_client.flows import Flow, Pages, listing, operation
from recalld_client.wire import Cursor, Id, Wire, segment


class IntegrationOperations:
    _wire: Wire

    @operation
    def create_feed(self, url: str, **options: Unpack[shapes.CreateFeedOptions]) -> Flow[shapes.Feed]:
        """Keep a collection current from a page or a sitemap."""
        return self._wire.call("POST", "/v1/feeds", {"url": url, **options})

    @listing
    def list_feeds(self, **options: Unpack[shapes.ListFeedsOptions]) -> Pages[shapes.Feed]:
        return Cursor(self._wire, "/v1/feeds", options)

    @operation
    def get_feed(self, id: Id) -> Flow[shapes.Feed]:
        return self._wire.call("GET", f"/v1/feeds/{segment(id)}")

    @operation
    def change_feed(self, id: Id, **options: Unpack[shapes.ChangeFeedOptions]) -> Flow[shapes.Feed]:
        return self._wire.call("PATCH", f"/v1/feeds/{segment(id)}", options)

    @operation
    def delete_feed(self, id: Id, **options: Unpack[shapes.DeleteFeedOptions]) -> Flow[None]:
        return self._wire.call("DELETE", f"/v1/feeds/{segment(id)}", options)

    @operation
    def fetch_feed(self, id: Id, **options: Unpack[shapes.FetchFeedOptions]) -> Flow[shapes.Feed]:
        return self._wire.call("POST", f"/v1/feeds/{segment(id)}/fetch", options)

    @listing
    def list_feed_pages(
        self, id: Id, **options: Unpack[shapes.ListFeedPagesOptions]
    ) -> Pages[shapes.FeedPage]:
        return Cursor(self._wire, f"/v1/feeds/{segment(id)}/pages", options)

    @operation
    def create_webhook(
        self, url: str, **options: Unpack[shapes.CreateWebhookOptions]
    ) -> Flow[shapes.SavedWebhook]:
        """Add a webhook. Keep the answer's `secret`, because it is not shown again."""
        return self._wire.call("POST", "/v1/webhooks", {"url": url, **options})

    @listing
    def list_webhooks(self, **options: Unpack[shapes.ListWebhooksOptions]) -> Pages[shapes.Webhook]:
        return Cursor(self._wire, "/v1/webhooks", options)

    @operation
    def get_webhook(self, id: Id) -> Flow[shapes.Webhook]:
        return self._wire.call("GET", f"/v1/webhooks/{segment(id)}")

    @operation
    def change_webhook(
        self, id: Id, **options: Unpack[shapes.ChangeWebhookOptions]
    ) -> Flow[shapes.SavedWebhook]:
        return self._wire.call("PATCH", f"/v1/webhooks/{segment(id)}", options)

    @operation
    def delete_webhook(self, id: Id) -> Flow[None]:
        return self._wire.call("DELETE", f"/v1/webhooks/{segment(id)}")

    @operation
    def replace_webhook_secret(
        self, id: Id, **options: Unpack[shapes.ReplaceWebhookSecretOptions]
    ) -> Flow[shapes.SavedWebhook]:
        return self._wire.call("POST", f"/v1/webhooks/{segment(id)}/secret", options)

    @listing
    def list_deliveries(
        self, id: Id, **options: Unpack[shapes.ListDeliveriesOptions]
    ) -> Pages[shapes.Delivery]:
        return Cursor(self._wire, f"/v1/webhooks/{segment(id)}/deliveries", options)

    @operation
    def replay_delivery(
        self, id: Id, delivery_id: Id, **options: Unpack[shapes.ReplayDeliveryOptions]
    ) -> Flow[shapes.Delivery]:
        path = f"/v1/webhooks/{segment(id)}/deliveries/{segment(delivery_id)}/replay"
        return self._wire.call("POST", path, options)
