import django.contrib.postgres.fields
import django.utils.timezone
import pgvector.django.halfvec
from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
import recalld_core.db.operations


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0004_history_indexes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Hold",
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
                ("reason", models.TextField(blank=True)),
                ("actor", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Lesson",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id",
                        "passage",
                        "since",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "passage",
                    recalld_core.db.models.TenantForeignKey(related_name="lessons", to="recall.passage"),
                ),
                ("scope_id", models.UUIDField()),
                ("since", models.IntegerField()),
                ("until", models.IntegerField(default=2147483647, help_text="Exclusive.")),
                ("count", models.IntegerField(help_text="Recalls that returned it and went well.")),
                ("bad_count", models.IntegerField()),
                ("week", models.IntegerField(help_text="When `score` and `standing` had these values.")),
                ("score", models.FloatField()),
                (
                    "standing",
                    models.FloatField(
                        help_text="The score with each user counted once a week. Ranking uses this."
                    ),
                ),
                (
                    "recalled_at",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.DateTimeField(),
                        help_text="The latest few times, newest first.",
                        size=None,
                    ),
                ),
                ("embedder", models.TextField()),
                ("weight", models.BigIntegerField(help_text="Of all its credits, in thousandths.")),
                ("pull", models.BinaryField(help_text="The weighted sum of the credited queries.")),
                ("cued_by", models.JSONField(help_text="Which recall each cue came from.")),
                ("shifted", pgvector.django.halfvec.HalfVectorField(null=True)),
                (
                    "window",
                    models.SmallIntegerField(help_text="The one that `shifted` stands in for.", null=True),
                ),
                (
                    "cues",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=pgvector.django.halfvec.HalfVectorField(), null=True, size=None
                    ),
                ),
                (
                    "far",
                    models.BooleanField(
                        default=False, help_text="Whether it may now match what its own text would not."
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Run",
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
                ("number", models.IntegerField()),
                ("cutoff", models.DateTimeField(help_text="It covers what was recorded up to this time.")),
                ("embedder", models.TextField()),
                (
                    "stage",
                    models.TextField(
                        choices=[
                            ("infer_from_recalls", "Infer From Recalls"),
                            ("infer_from_turns", "Infer From Turns"),
                            ("credit", "Credit"),
                            ("credit_late_signals", "Credit Late Signals"),
                            ("learn", "Learn"),
                            ("shape", "Shape"),
                            ("check", "Check"),
                            ("publish", "Publish"),
                            ("done", "Done"),
                        ],
                        default="infer_from_recalls",
                    ),
                ),
                ("bookmark", models.JSONField(help_text="Where the stage's last step stopped.", null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("in_force", models.BooleanField(default=False)),
                (
                    "kept",
                    models.BooleanField(default=True, help_text="Whether its lessons are still stored."),
                ),
                ("counts", models.JSONField(default=dict)),
                ("replay", models.JSONField(default=dict)),
                ("refusal", models.TextField(blank=True, help_text="Why it was not put in force.")),
                (
                    "moves",
                    models.JSONField(
                        default=dict, help_text="The change in standing of the passages that moved most."
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(
                condition=models.Q(("turn__isnull", False)),
                fields=["tenant_id", "accepted_at"],
                name="turns_by_time",
            ),
        ),
        migrations.AddField(
            model_name="hold",
            name="case",
            field=recalld_core.db.models.TenantForeignKey(
                cascade=False, null=True, related_name="holds", to="recall.case"
            ),
        ),
        migrations.AddField(
            model_name="hold",
            name="source",
            field=recalld_core.db.models.TenantForeignKey(
                cascade=False, null=True, related_name="holds", to="recall.source"
            ),
        ),
        migrations.AddField(
            model_name="hold",
            name="user",
            field=recalld_core.db.models.TenantForeignKey(
                cascade=False, null=True, related_name="holds", to="recall.enduser"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("tenant_id", "number"), name="one_run_number"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("in_force", True)), fields=("tenant_id",), name="one_run_in_force"
            ),
        ),
        migrations.AddConstraint(
            model_name="hold",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("case", None), ("source__isnull", False), ("user", None)),
                    models.Q(("case__isnull", False), ("source", None), ("user", None)),
                    models.Q(("case", None), ("source", None), ("user__isnull", False)),
                    _connector="OR",
                ),
                name="one_subject_a_hold",
            ),
        ),
        migrations.AddIndex(
            model_name="lesson",
            index=models.Index(fields=["tenant_id", "since", "passage"], name="lessons_of_run"),
        ),
        migrations.AddIndex(
            model_name="lesson",
            index=models.Index(fields=["tenant_id", "until"], name="lessons_replaced"),
        ),
        migrations.AddIndex(
            model_name="lesson",
            index=models.Index(
                condition=models.Q(("far", True)),
                fields=["tenant_id", "scope_id", "until"],
                name="far_lessons",
            ),
        ),
        migrations.RunSQL("ALTER TABLE recall_lesson ALTER scope_id SET (n_distinct = 200)"),  # as in 0002
        recalld_core.db.operations.Isolate("Hold", "Run", "Lesson"),
        # Search scans `shifted`, so it stays in the row. The others are large, and do not compress.
        migrations.RunSQL(
            "ALTER TABLE recall_lesson ALTER shifted SET STORAGE MAIN, "
            "ALTER pull SET STORAGE EXTERNAL, ALTER cues SET STORAGE EXTERNAL"
        ),
    ]
