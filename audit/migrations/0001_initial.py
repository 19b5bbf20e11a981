from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
import recalld_core.digests
from recalld_core.db.operations import Isolate


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("recall", "0004_history_indexes"),
    ]

    operations = [
        migrations.CreateModel(
            name="ErasureKey",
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
                ("secret", models.TextField(default=recalld_core.digests.new_salt)),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Review",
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
                ("opened_at", models.DateTimeField()),
                ("opened_by", models.TextField()),
                ("signed_off_at", models.DateTimeField(null=True)),
                ("signed_off_by", models.TextField(blank=True)),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Erasure",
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
                (
                    "subject",
                    models.TextField(choices=[("user", "User"), ("case", "Case"), ("source", "Source")]),
                ),
                ("subject_hash", models.TextField()),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("preview", "Preview"),
                            ("queued", "Queued"),
                            ("done", "Done"),
                            ("refused", "Refused"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("actor", models.TextField()),
                ("requested_at", models.DateTimeField()),
                ("erased_at", models.DateTimeField(null=True)),
                ("counts", models.JSONField(default=dict)),
                ("survives", models.JSONField(default=dict)),
                (
                    "entry",
                    models.BigIntegerField(
                        help_text="The sequence of the entry that holds its digest.", null=True
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "subject_hash"], name="erasures_of_subject")],
            },
        ),
        migrations.CreateModel(
            name="Relay",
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
                ("answer_id", models.UUIDField(help_text="The source of the answer.")),
                ("source_id", models.UUIDField()),
                ("version_id", models.UUIDField()),
                ("chunk_id", models.UUIDField()),
                (
                    "receipt",
                    recalld_core.db.models.TenantForeignKey(related_name="relays", to="recall.receipt"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["tenant_id", "receipt"], name="relays_of_receipt"),
                    models.Index(fields=["tenant_id", "source_id", "receipt"], name="relays_of_source"),
                    models.Index(fields=["tenant_id", "version_id", "receipt"], name="relays_of_version"),
                ],
            },
        ),
        migrations.CreateModel(
            name="ReviewItem",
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
                ("position", models.IntegerField(help_text="From 0, the weightiest first.")),
                ("usage", models.IntegerField(help_text="Recalls that went well, when it was sampled.")),
                ("bad", models.IntegerField(help_text="Recalls that went badly, when it was sampled.")),
                ("unverified_days", models.IntegerField()),
                ("reasons", models.JSONField(default=list)),
                (
                    "in_original",
                    models.BooleanField(help_text="Null until the original has been given.", null=True),
                ),
                (
                    "closest",
                    models.TextField(
                        blank=True, help_text="The stretch of the original that is most like it."
                    ),
                ),
                (
                    "verdict",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("right", "still right"),
                            ("outdated", "Outdated"),
                            ("wrong", "Wrong"),
                            ("skipped", "Skipped"),
                        ],
                    ),
                ),
                ("note", models.TextField(blank=True)),
                ("judged_by", models.TextField(blank=True)),
                ("judged_at", models.DateTimeField(null=True)),
                (
                    "blocked_version",
                    models.IntegerField(
                        help_text="The number of the version that the verdict keeps out of use.", null=True
                    ),
                ),
                (
                    "chunk",
                    recalld_core.db.models.TenantForeignKey(related_name="review_items", to="recall.chunk"),
                ),
                ("review", recalld_core.db.models.TenantForeignKey(related_name="items", to="audit.review")),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "chunk"], name="review_items_of_chunk")],
                "constraints": [
                    models.UniqueConstraint(fields=("tenant_id", "review", "position"), name="one_position")
                ],
            },
        ),
        Isolate("Erasure", "ErasureKey", "Relay", "Review", "ReviewItem"),
    ]
