import django.contrib.postgres.fields
import pgvector.django.halfvec
from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
import recalld_core.db.operations


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("recall", "0005_learning"),
    ]

    operations = [
        migrations.CreateModel(
            name="Gap",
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
                ("count", models.IntegerField(default=0)),
                (
                    "leader_id",
                    models.UUIDField(help_text="Its earliest recall, with which new queries are compared."),
                ),
                ("last_at", models.DateTimeField()),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "archived_match_id",
                    models.UUIDField(help_text="A passage, which may since have been erased.", null=True),
                ),
                ("archived_similarity", models.FloatField(null=True)),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "closed_at", "last_at"], name="open_gaps")],
            },
        ),
        migrations.CreateModel(
            name="QueryVector",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id",
                        "receipt",
                        "embedder",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("embedder", models.TextField()),
                (
                    "embedding",
                    pgvector.django.halfvec.HalfVectorField(
                        help_text="Null if the embedder rejected the text.", null=True
                    ),
                ),
                (
                    "receipt",
                    recalld_core.db.models.TenantForeignKey(
                        related_name="query_vectors", to="recall.receipt"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Credit",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id",
                        "receipt",
                        "since",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("since", models.IntegerField()),
                ("until", models.IntegerField(default=2147483647, help_text="Exclusive.")),
                ("at", models.DateTimeField(help_text="The recall's.")),
                ("teacher_id", models.UUIDField(help_text="Whose weekly allowance it spends.", null=True)),
                (
                    "live",
                    models.BooleanField(help_text="False for a member's own recall, which only teaches."),
                ),
                (
                    "failed_id",
                    models.UUIDField(help_text="The recall that this one rephrased with success.", null=True),
                ),
                (
                    "passage_ids",
                    django.contrib.postgres.fields.ArrayField(base_field=models.UUIDField(), size=None),
                ),
                (
                    "marks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.SmallIntegerField(),
                        help_text="1 where it went well, -1 badly, or else 0.",
                        size=None,
                    ),
                ),
                (
                    "votes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.SmallIntegerField(),
                        help_text="The marks within the teacher's allowance.",
                        size=None,
                    ),
                ),
                (
                    "weights",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(), help_text="In thousandths.", size=None
                    ),
                ),
                (
                    "cues",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(null=True),
                        help_text="The recall whose query became its cue.",
                        size=None,
                    ),
                ),
                (
                    "receipt",
                    recalld_core.db.models.TenantForeignKey(related_name="credits", to="recall.receipt"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["tenant_id", "since", "receipt"], name="credits_of_run"),
                    models.Index(
                        condition=models.Q(("until__lt", 2147483647)),
                        fields=["tenant_id", "until", "receipt"],
                        name="credits_revised",
                    ),
                    models.Index(fields=["tenant_id", "teacher_id", "at"], name="credits_of_teacher"),
                    models.Index(
                        condition=models.Q(("failed_id__isnull", False)),
                        fields=["tenant_id", "failed_id"],
                        name="credits_of_failed_recall",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="GapQuery",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id", "receipt", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("at", models.DateTimeField(help_text="The recall's.")),
                ("gap", recalld_core.db.models.TenantForeignKey(related_name="queries", to="feedback.gap")),
                (
                    "receipt",
                    recalld_core.db.models.TenantForeignKey(related_name="gap_queries", to="recall.receipt"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "gap", "at"], name="queries_of_gap")],
            },
        ),
        migrations.CreateModel(
            name="Signal",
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
                    "kind",
                    models.TextField(
                        choices=[
                            ("helpful", "Helpful"),
                            ("unhelpful", "Unhelpful"),
                            ("follow_up", "Follow Up"),
                            ("correction", "Correction"),
                            ("rephrase", "Rephrase"),
                            ("abandoned", "Abandoned"),
                        ]
                    ),
                ),
                ("inferred", models.BooleanField(default=False)),
                ("actor", models.TextField()),
                (
                    "slot",
                    models.TextField(
                        help_text="`thumb`, `inferred` or the kind. An actor has one signal in each."
                    ),
                ),
                ("at", models.DateTimeField()),
                (
                    "chunk_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), help_text="The hits that it applies to.", size=None
                    ),
                ),
                (
                    "named",
                    models.BooleanField(default=False, help_text="Whether the caller chose those hits."),
                ),
                ("strength", models.FloatField(default=1, help_text="A little over 1 in a longer session.")),
                ("comment", models.TextField(blank=True)),
                (
                    "receipt",
                    recalld_core.db.models.TenantForeignKey(related_name="signals", to="recall.receipt"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "at"], name="signals_by_time")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("tenant_id", "receipt", "actor", "slot"), name="one_signal_a_slot"
                    )
                ],
            },
        ),
        recalld_core.db.operations.Isolate("Signal", "Credit", "QueryVector", "Gap", "GapQuery"),
    ]
