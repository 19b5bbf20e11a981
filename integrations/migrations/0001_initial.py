import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
from recalld_core.db.operations import Isolate


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0008_merges_invalidate"),
    ]

    operations = [
        migrations.CreateModel(
            name="OutcomeCount",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "activity", "outcome", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("activity", models.TextField()),
                ("outcome", models.TextField()),
                ("count", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="SiteVisit",
            fields=[
                (
                    "site",
                    models.TextField(
                        help_text="The digest of its host and port.", primary_key=True, serialize=False
                    ),
                ),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "id",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("url", models.TextField()),
                (
                    "events",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="Empty means every type of event.",
                        size=None,
                    ),
                ),
                ("paused", models.BooleanField(default=False)),
                (
                    "cursor",
                    models.BigIntegerField(
                        help_text="The last ledger entry that has been turned into deliveries."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Feed",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "id",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("url", models.TextField()),
                ("collection", models.TextField()),
                ("audience", models.TextField(blank=True)),
                ("interval_minutes", models.IntegerField()),
                ("paused", models.BooleanField(default=False)),
                (
                    "kind",
                    models.TextField(
                        blank=True,
                        choices=[("page", "Page"), ("sitemap", "Sitemap")],
                        help_text="Empty until it has been read once.",
                    ),
                ),
                ("error", models.TextField(blank=True, help_text="What went wrong in the last pass.")),
                ("job_id", models.UUIDField(help_text="The job of the pass that is under way.", null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("fetched_at", models.DateTimeField(help_text="When the last pass ended.", null=True)),
                (
                    "next_fetch_at",
                    models.DateTimeField(
                        help_text="Null during a pass, unless another is wanted.", null=True
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(fields=("tenant_id", "collection", "url"), name="one_feed")
                ],
            },
        ),
        migrations.CreateModel(
            name="FeedPage",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "id",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("digest", models.TextField(help_text="Of the address.")),
                (
                    "url",
                    models.TextField(blank=True, help_text="Empty once the page's source has been erased."),
                ),
                ("is_sitemap", models.BooleanField(default=False)),
                (
                    "links",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="The digests of what a sitemap lists.",
                        size=None,
                    ),
                ),
                ("listed", models.BooleanField(default=True, help_text="The feed's address leads to it.")),
                ("due", models.BooleanField(default=True, help_text="The present pass has yet to fetch it.")),
                ("etag", models.TextField(blank=True)),
                ("last_modified", models.TextField(blank=True)),
                ("source_id", models.UUIDField(null=True)),
                (
                    "status",
                    models.IntegerField(
                        help_text="The HTTP status of the last answer, if one came.", null=True
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("checked_at", models.DateTimeField(null=True)),
                (
                    "missing_since",
                    models.DateTimeField(help_text="The end of the first pass that missed it.", null=True),
                ),
                (
                    "feed",
                    recalld_core.db.models.TenantForeignKey(related_name="pages", to="integrations.feed"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "source_id"], name="feed_pages_of_source")],
                "constraints": [
                    models.UniqueConstraint(fields=("tenant_id", "feed", "digest"), name="one_feed_page")
                ],
            },
        ),
        migrations.CreateModel(
            name="Outbox",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("webhook_id", models.UUIDField()),
                (
                    "due_at",
                    models.DateTimeField(
                        db_index=True, help_text="Null while the webhook is paused.", null=True
                    ),
                ),
                ("holder", models.UUIDField(help_text="The dispatcher that holds the lease.", null=True)),
                ("leased_until", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("tenant", "webhook_id"), name="one_outbox")],
            },
        ),
        migrations.CreateModel(
            name="SigningSecret",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "id",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("secret", models.TextField()),
                (
                    "webhook",
                    recalld_core.db.models.TenantForeignKey(
                        related_name="secrets", to="integrations.webhook"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(fields=("tenant_id", "webhook"), name="one_signing_secret")
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "id",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("event_id", models.UUIDField(help_text="The id of the ledger entry.")),
                (
                    "sequence",
                    models.BigIntegerField(
                        help_text="Of the ledger entry. Deliveries are sent in this order."
                    ),
                ),
                ("type", models.TextField()),
                ("at", models.DateTimeField(help_text="When the event happened.")),
                ("data", models.JSONField()),
                (
                    "status",
                    models.TextField(
                        choices=[("pending", "Pending"), ("delivered", "Delivered"), ("failed", "Failed")],
                        default="pending",
                    ),
                ),
                ("attempts", models.IntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                ("first_attempt_at", models.DateTimeField(null=True)),
                ("last_attempt_at", models.DateTimeField(null=True)),
                ("next_attempt_at", models.DateTimeField(null=True)),
                (
                    "webhook",
                    recalld_core.db.models.TenantForeignKey(
                        related_name="deliveries", to="integrations.webhook"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "pending")),
                        fields=["tenant_id", "webhook", "sequence"],
                        name="pending_deliveries",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("tenant_id", "webhook", "sequence"), name="one_delivery")
                ],
            },
        ),
        Isolate("Feed", "FeedPage", "Webhook", "SigningSecret", "Delivery"),
    ]
