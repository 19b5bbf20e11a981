from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0012_remove_lesson_recalled_by"),
    ]

    operations = [
        migrations.AddField(
            model_name="survey",
            name="likeness",
            field=models.FloatField(default=0, help_text="The mean cosine between some of its vectors."),
        ),
    ]
