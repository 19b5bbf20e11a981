from django.db import migrations

from recalld_core.db.operations import Isolate


class Migration(migrations.Migration):
    dependencies = [("recall", "0001_initial")]

    operations = [
        # Beside one large scope, ANALYZE finds next to no others, and a generic plan then reads the whole
        # tenant for a small one. A query that names its scopes is still planned by their true sizes.
        migrations.RunSQL(
            [
                f"ALTER TABLE recall_{table} ALTER scope_id SET (n_distinct = 200)"
                for table in ("version", "passage", "vector", "posting")
            ]
        ),
        Isolate("EndUser", "Case", "Session", "Scope"),
        Isolate("Source", "Version", "Citation"),
        Isolate("Passage", "Chunk", "ArchivePeriod", "Vector", "Posting"),
        Isolate("Receipt", "Hit"),
        # pgvector's default moves a vector of over 2 kB out of its row, and a scan then fetches each one.
        migrations.RunSQL("ALTER TABLE recall_vector ALTER embedding SET STORAGE MAIN"),
    ]
