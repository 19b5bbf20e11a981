from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0009_surveys"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="version",
            name="versions_of_scope",
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(fields=["tenant_id", "scope", "valid_from"], name="versions_of_scope"),
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(
                condition=models.Q(("valid_until__isnull", False)),
                fields=["tenant_id", "scope", "valid_until"],
                name="versions_that_ended",
            ),
        ),
    ]
