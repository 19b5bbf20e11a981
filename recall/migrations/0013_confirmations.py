from django.db import migrations, models

import tenants.isolation
import tenants.models.base
import tenants.operations


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0012_mend_turns"),
    ]

    operations = [
        migrations.CreateModel(
            name="Confirmation",
            fields=[
                ("tenant_id", models.UUIDField(default=tenants.isolation.current_tenant, editable=False)),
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
                    tenants.models.base.TenantForeignKey(related_name="confirmations", to="recall.source"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        tenants.operations.Isolate("Confirmation"),
    ]
