from typing import Any

from django.db import migrations
from django.utils import timezone

BULK = 1


def queue_mending(apps: Any, schema_editor: Any) -> None:
    """Turns change through new versions, which only a worker can embed and record in the ledger."""
    database = schema_editor.connection.alias
    jobs = apps.get_model("tenants", "Job").objects.using(database)
    for tenant_id in apps.get_model("tenants", "Tenant").objects.using(database).values_list("id", flat=True):
        jobs.create(
            tenant_id=tenant_id, kind="mend_turns", actor="system", priority=BULK, run_after=timezone.now()
        )


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0011_turn_namespaces"),
        ("tenants", "0005_storage_limit"),
    ]

    operations = [migrations.RunPython(queue_mending)]
