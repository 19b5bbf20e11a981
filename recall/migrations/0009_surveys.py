import django.contrib.postgres.fields
from django.db import migrations, models

import recall.models.large_scopes
import recalld_core.db.isolation
import recalld_core.db.models
from recalld_core.db.operations import Isolate


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0008_covering_postings"),
    ]

    operations = [
        migrations.CreateModel(
            name="Survey",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id", "scope", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "embedder",
                    models.TextField(help_text="Whose vectors its sketches and indexes are made from."),
                ),
                ("dimensions", models.IntegerField()),
                ("counted_at", models.DateTimeField()),
                ("vectors", models.BigIntegerField()),
                ("passages", models.BigIntegerField()),
                ("length", models.BigIntegerField(help_text="Of all its passages, in keyword terms.")),
                (
                    "spoken",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(),
                        help_text="A passage of each speaker, whose name is not copied.",
                        size=None,
                    ),
                ),
                (
                    "written",
                    models.BigIntegerField(help_text="Passages that were published since the count."),
                ),
                (
                    "labelled_until",
                    models.DateTimeField(help_text="Versions valid from this time or before have labels."),
                ),
                ("labelled", models.BooleanField(help_text="Whether the labels have ever caught up.")),
                ("vectors_indexed", models.BooleanField()),
                ("gists_indexed", models.BooleanField()),
                (
                    "likeness",
                    models.FloatField(default=0, help_text="The mean cosine between some of its vectors."),
                ),
                ("scope", recalld_core.db.models.TenantForeignKey(related_name="surveys", to="recall.scope")),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="CommonTerm",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id",
                        "scope_id",
                        "term",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("scope_id", models.UUIDField()),
                ("term", models.TextField(db_collation="C")),
                ("holders", models.BigIntegerField()),
                (
                    "witness",
                    recalld_core.db.models.TenantForeignKey(related_name="common_terms", to="recall.passage"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "witness"], name="common_terms_of_passage")],
            },
        ),
        migrations.CreateModel(
            name="Label",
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
                        "label",
                        "window",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("scope_id", models.UUIDField()),
                ("label", models.TextField(db_collation="C")),
                ("window", models.SmallIntegerField()),
                (
                    "sketch",
                    recall.models.large_scopes.BitsField(
                        help_text="Null when the embedder refused the passage.", null=True
                    ),
                ),
                (
                    "passage",
                    recalld_core.db.models.TenantForeignKey(related_name="labels", to="recall.passage"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(
                        fields=["tenant_id", "scope_id", "label"],
                        include=("passage", "sketch"),
                        name="labels_of_scope",
                    )
                ],
            },
        ),
        Isolate("Survey", "CommonTerm", "Label"),
        # Search reads these from an index alone only where vacuum has been, and by default a fifth may wait.
        migrations.RunSQL(
            [
                f"ALTER TABLE {table} SET (autovacuum_vacuum_insert_scale_factor = 0.02)"
                for table in ("recall_posting", "recall_label")
            ]
        ),
    ]
