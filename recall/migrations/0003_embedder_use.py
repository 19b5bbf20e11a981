from django.db import migrations, models

import recalld_core.db.isolation
from recalld_core.db.operations import Isolate


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0002_isolate"),
    ]

    operations = [
        migrations.CreateModel(
            name="EmbedderUse",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id", "embedder", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("embedder", models.TextField()),
                (
                    "dimensions",
                    models.IntegerField(
                        help_text="Of the first vector that it gave. Any other size is refused."
                    ),
                ),
                (
                    "tokens",
                    models.BigIntegerField(help_text="As its provider reported them; 0 for a local model."),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        Isolate("EmbedderUse"),
    ]
