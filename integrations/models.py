"""The tables of feeds and webhooks. All tenants share the last three, which hold no text and no address."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from recalld_core.db.models import TenantForeignKey, TenantModel


class Feed(TenantModel):
    """A page or a sitemap that is fetched on a schedule. One round of fetching is called a pass."""

    class Kind(models.TextChoices):
        PAGE = "page"
        SITEMAP = "sitemap"

    class Status(models.TextChoices):
        FETCHING = "fetching"
        READY = "ready"
        FAILED = "failed"
        PAUSED = "paused"

    url = models.TextField()
    collection = models.TextField()
    audience = models.TextField(blank=True)
    interval_minutes = models.IntegerField()
    paused = models.BooleanField(default=False)
    kind = models.TextField(choices=Kind, blank=True, help_text="Empty until it has been read once.")
    error = models.TextField(blank=True, help_text="What went wrong in the last pass.")
    job_id = models.UUIDField(null=True, help_text="The job of the pass that is under way.")
    created_at = models.DateTimeField(default=timezone.now)
    fetched_at = models.DateTimeField(null=True, help_text="When the last pass ended.")
    next_fetch_at = models.DateTimeField(null=True, help_text="Null during a pass, unless another is wanted.")

    counts: dict[str, int]
    """This counts the feed's pages. The functions in `integrations.feeds.manage` fill it in."""

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "collection", "url"], name="one_feed")]

    @property
    def status(self) -> str:
        if self.paused:
            return self.Status.PAUSED
        if self.job_id:
            return self.Status.FETCHING
        return self.Status.FAILED if self.error else self.Status.READY


class FeedPage(TenantModel):
    """One address of a feed: a page, or a sitemap that lists further addresses."""

    feed = TenantForeignKey(Feed, related_name="pages")
    digest = models.TextField(help_text="Of the address.")
    url = models.TextField(blank=True, help_text="Empty once the page's source has been erased.")
    is_sitemap = models.BooleanField(default=False)
    links = ArrayField(models.TextField(), default=list, help_text="The digests of what a sitemap lists.")
    listed = models.BooleanField(default=True, help_text="The feed's address leads to it.")
    due = models.BooleanField(default=True, help_text="The present pass has yet to fetch it.")
    etag = models.TextField(blank=True)
    last_modified = models.TextField(blank=True)
    # This is no foreign key, because the row outlives an erased source to keep it from being fetched again.
    source_id = models.UUIDField(null=True)
    status = models.IntegerField(null=True, help_text="The HTTP status of the last answer, if one came.")
    error = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)
    missing_since = models.DateTimeField(null=True, help_text="The end of the first pass that missed it.")

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "feed", "digest"], name="one_feed_page")]
        indexes = [models.Index(fields=["tenant_id", "source_id"], name="feed_pages_of_source")]


class Webhook(TenantModel):
    url = models.TextField()
    events = ArrayField(models.TextField(), default=list, help_text="Empty means every type of event.")
    paused = models.BooleanField(default=False)
    cursor = models.BigIntegerField(help_text="The last ledger entry that has been turned into deliveries.")
    created_at = models.DateTimeField(default=timezone.now)

    error: str
    """Why the next delivery keeps failing. The functions in `integrations.webhooks.manage` fill it in."""


class SigningSecret(TenantModel):
    """A webhook's secret. It has a table of its own so that no export holds it."""

    webhook = TenantForeignKey(Webhook, related_name="secrets")
    secret = models.TextField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "webhook"], name="one_signing_secret")]


class Delivery(TenantModel):
    """One event on its way to one webhook. It holds only recalld's own ids, so an erasure leaves it alone."""

    class Status(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"

    webhook = TenantForeignKey(Webhook, related_name="deliveries")
    event_id = models.UUIDField(help_text="The id of the ledger entry.")
    sequence = models.BigIntegerField(help_text="Of the ledger entry. Deliveries are sent in this order.")
    type = models.TextField()
    at = models.DateTimeField(help_text="When the event happened.")
    data = models.JSONField()
    status = models.TextField(choices=Status, default=Status.PENDING)
    attempts = models.IntegerField(default=0)
    error = models.TextField(blank=True)
    first_attempt_at = models.DateTimeField(null=True)
    last_attempt_at = models.DateTimeField(null=True)
    next_attempt_at = models.DateTimeField(null=True)

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "webhook", "sequence"], name="one_delivery")
        ]
        indexes = [
            models.Index(
                fields=["tenant_id", "webhook", "sequence"],
                condition=Q(status="pending"),
                name="pending_deliveries",
            )
        ]


class Outbox(models.Model):
    """Says when a webhook next needs attention, so that a worker finds it without entering every tenant."""

    webhook_id = models.UUIDField()
    tenant = models.ForeignKey("tenants.Tenant", models.CASCADE, related_name="+")
    due_at = models.DateTimeField(null=True, db_index=True, help_text="Null while the webhook is paused.")
    holder = models.UUIDField(null=True, help_text="The dispatcher that holds the lease.")
    leased_until = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "webhook_id"], name="one_outbox")]


class SiteVisit(models.Model):
    """When a site was last sent a request, for any tenant and by any worker."""

    site = models.TextField(primary_key=True, help_text="The digest of its host and port.")
    at = models.DateTimeField()


class OutcomeCount(models.Model):
    """A counter for `/metrics`. It is stored, because the worker may run on another host than the web."""

    pk = models.CompositePrimaryKey("activity", "outcome")
    activity = models.TextField()
    outcome = models.TextField()
    count = models.BigIntegerField()
