import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0008_covering_postings"),
    ]

    operations = [
        migrations.AddField(
            model_name="lesson",
            name="recalled_by",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.UUIDField(null=True),
                default=list,
                help_text="Who asked at each of those.",
                size=None,
            ),
        ),
    ]
