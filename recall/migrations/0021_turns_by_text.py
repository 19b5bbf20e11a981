from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0020_provenance"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="version",
            index=models.Index(
                condition=models.Q(("turn__isnull", False)),
                fields=["tenant_id", "scope", "sha256"],
                name="turns_by_text",
            ),
        ),
    ]
