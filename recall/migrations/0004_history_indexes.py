from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0003_embedder_use"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="hit",
            index=models.Index(fields=["tenant_id", "version_id", "receipt"], name="hits_of_version"),
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(fields=["tenant_id", "valid_from"], name="versions_by_validity"),
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(
                condition=models.Q(("role__in", ("assistant", "exchange"))),
                fields=["tenant_id", "occurred_at"],
                name="answers_by_time",
            ),
        ),
    ]
