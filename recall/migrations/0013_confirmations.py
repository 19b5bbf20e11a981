from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
import recalld_core.db.operations


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0012_mend_turns"),
    ]

    operations = [
        migrations.CreateModel(
            name="Confirmation",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id", "source", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("at", models.DateTimeField()),
                (
                    "folder",
                    models.TextField(
                        blank=True, help_text="The folder that `ingest` read it from, as a file URL."
                    ),
                ),
                (
                    "source",
                    recalld_core.db.models.TenantForeignKey(related_name="confirmations", to="recall.source"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        recalld_core.db.operations.Isolate("Confirmation"),
    ]
