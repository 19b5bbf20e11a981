from django.db import migrations, models

import tenants.isolation
import tenants.models.base
import tenants.operations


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
                ("tenant_id", models.UUIDField(default=tenants.isolation.current_tenant, editable=False)),
                (
                    "id",
                    models.UUIDField(
                        default=tenants.models.base.new_id, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.TextField()),
                ("sha256", models.TextField()),
                ("content", models.BinaryField()),
                ("source", tenants.models.base.TenantForeignKey(related_name="uploads", to="recall.source")),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "source"], name="uploads_of_source")],
            },
        ),
        tenants.operations.Isolate("Upload"),
    ]
