from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0011_changes_by_scope"),
    ]

    operations = [
        migrations.RemoveField(model_name="lesson", name="recalled_by"),
    ]
