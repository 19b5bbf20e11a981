"""Map the routes of feeds and webhooks to their views."""

from django.urls import path

from integrations.api import feeds, webhooks

urlpatterns = [
    path("feeds", feeds.FeedsView.as_view()),
    path("feeds/<uuid:id>", feeds.FeedView.as_view()),
    path("feeds/<uuid:id>/fetch", feeds.FetchView.as_view()),
    path("feeds/<uuid:id>/pages", feeds.PagesView.as_view()),
    path("webhooks", webhooks.WebhooksView.as_view()),
    path("webhooks/<uuid:id>", webhooks.WebhookView.as_view()),
    path("webhooks/<uuid:id>/secret", webhooks.SecretView.as_view()),
    path("webhooks/<uuid:id>/deliveries", webhooks.DeliveriesView.as_view()),
    path("webhooks/<uuid:id>/deliveries/<uuid:delivery_id>/replay", webhooks.ReplayView.as_view()),
]
