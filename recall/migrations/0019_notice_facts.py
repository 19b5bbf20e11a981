from typing import Any

from django.db import migrations, models
from django.utils import timezone

BULK = 1


def queue_noticing(apps: Any, schema_editor: Any) -> None:
    """Facts must be embedded and recorded in the ledger, which only a worker can do."""
    database = schema_editor.connection.alias
    jobs = apps.get_model("tenants", "Job").objects.using(database)
    for tenant_id in apps.get_model("tenants", "Tenant").objects.using(database).values_list("id", flat=True):
        jobs.create(
            tenant_id=tenant_id, kind="notice_facts", actor="system", priority=BULK, run_after=timezone.now()
        )


class Migration(migrations.Migration):
    dependencies = [("recall", "0018_facts")]

    operations = [
        migrations.AddField(
            model_name="source",
            name="suspended",
            field=models.BooleanField(
                default=False,
                help_text="The fact was withdrawn because of its turn, and will return with it.",
            ),
        ),
        migrations.RunPython(queue_noticing),
    ]
