from django.db import migrations

from recalld_core.db.operations import Isolate


class Migration(migrations.Migration):
    dependencies = [("tenants", "0001_initial")]

    operations = [Isolate("IdempotencyRecord", "LedgerEntry", "LedgerHead")]
