import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("feedback", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="credit",
            name="basis",
            field=models.BigIntegerField(
                default=0, help_text="A checksum of the signals that it was judged by."
            ),
        ),
        migrations.AddField(
            model_name="gap",
            name="reviewed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.RemoveField(model_name="credit", name="cues"),
        migrations.AddField(
            model_name="credit",
            name="cues",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.SmallIntegerField(),
                help_text="Flags for the queries that became its cues.",
                size=None,
            ),
        ),
    ]
