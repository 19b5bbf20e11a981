from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0013_confirmations"),
    ]

    operations = [
        migrations.AddField(
            model_name="source",
            name="in_former_session",
            field=models.BooleanField(
                default=False, help_text="The turn was moved away from the user in whose session it was said."
            ),
        ),
    ]
