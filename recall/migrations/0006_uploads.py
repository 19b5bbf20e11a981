from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
import recalld_core.db.operations


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0005_learning"),
    ]

    operations = [
        migrations.AddField(
            model_name="version",
            name="outline",
            field=models.JSONField(
                default=list, help_text="A file's sections, each as [start, page, heading]."
            ),
        ),
        migrations.CreateModel(
            name="Upload",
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
                ("name", models.TextField()),
                ("sha256", models.TextField()),
                ("content", models.BinaryField()),
                (
                    "source",
                    recalld_core.db.models.TenantForeignKey(related_name="uploads", to="recall.source"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "source"], name="uploads_of_source")],
            },
        ),
        recalld_core.db.operations.Isolate("Upload"),
    ]
