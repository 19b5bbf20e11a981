from django.db import migrations

from tenants.operations import Isolate


class Migration(migrations.Migration):
    dependencies = [("recall", "0001_initial")]

    operations = [
        Isolate("EndUser", "Case", "Session", "Scope"),
        Isolate("Source", "Version", "Citation"),
        Isolate("Passage", "Chunk", "ArchivePeriod", "Vector", "Posting"),
        Isolate("Receipt", "Hit"),
        # pgvector's default moves a vector of over 2 kB out of its row, and a scan then fetches each one.
        migrations.RunSQL("ALTER TABLE recall_vector ALTER embedding SET STORAGE MAIN"),
    ]
