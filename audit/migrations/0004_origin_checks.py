from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0003_forgettings"),
    ]

    operations = [
        migrations.AddField(
            model_name="reviewitem",
            name="origin_check",
            field=models.TextField(
                blank=True,
                choices=[
                    ("pending", "Pending"),
                    ("same", "Same"),
                    ("changed", "Changed"),
                    ("gone", "Gone"),
                    ("failed", "Failed"),
                ],
                db_default="",
                default="",
                help_text="Empty if nothing can be fetched.",
            ),
        ),
        migrations.AddField(
            model_name="reviewitem",
            name="origin_detail",
            field=models.TextField(
                blank=True,
                db_default="",
                default="",
                help_text="The lines that differ, or why the fetch failed.",
            ),
        ),
    ]
