from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
from recalld_core.db.operations import Isolate


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0019_notice_facts"),
    ]

    operations = [
        migrations.CreateModel(
            name="Input",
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
                ("version_id", models.UUIDField(help_text="The version of the turn that the model read.")),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Replacement",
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
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="source",
            name="provenance",
            field=models.JSONField(
                help_text="If a language model wrote it: `model`, `prompt_version`, `quote` and `cites`.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="source",
            name="kind",
            field=models.TextField(
                choices=[("document", "Document"), ("turn", "Turn"), ("fact", "Fact"), ("summary", "Summary")]
            ),
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(
                condition=models.Q(("role", "summary")),
                fields=["tenant_id", "scope"],
                name="summary_of_scope",
            ),
        ),
        migrations.AddField(
            model_name="input",
            name="derived",
            field=recalld_core.db.models.TenantForeignKey(related_name="inputs", to="recall.source"),
        ),
        migrations.AddField(
            model_name="input",
            name="turn",
            field=recalld_core.db.models.TenantForeignKey(related_name="uses", to="recall.source"),
        ),
        migrations.AddField(
            model_name="replacement",
            name="newer",
            field=recalld_core.db.models.TenantForeignKey(related_name="replaces", to="recall.source"),
        ),
        migrations.AddField(
            model_name="replacement",
            name="older",
            field=recalld_core.db.models.TenantForeignKey(related_name="replaced_by", to="recall.source"),
        ),
        migrations.AddIndex(
            model_name="input",
            index=models.Index(fields=["tenant_id", "turn"], name="inputs_by_turn"),
        ),
        migrations.AddConstraint(
            model_name="input",
            constraint=models.UniqueConstraint(fields=("tenant_id", "derived", "turn"), name="one_input"),
        ),
        migrations.AddIndex(
            model_name="replacement",
            index=models.Index(fields=["tenant_id", "newer"], name="replacements_by_newer"),
        ),
        migrations.AddConstraint(
            model_name="replacement",
            constraint=models.UniqueConstraint(
                fields=("tenant_id", "older", "newer"), name="one_replacement"
            ),
        ),
        Isolate("Input", "Replacement"),
    ]
