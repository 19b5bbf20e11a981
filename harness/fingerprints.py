"""Tell whether two databases hold the same data, using Postgres's catalog and none of the backup's code."""

from memory_project.cli.postgres.provisioning import connect

Fingerprints = dict[str, tuple[int, int | None]]
"""Maps each table to its number of rows and a digest of those rows."""

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'django_migrations'"
# A sum takes no account of order, and needs no sort.
DIGEST = "SELECT count(*), sum(('x' || left(md5(each::text), 15))::bit(60)::bigint) FROM {} each"


def fingerprints(owner_url: str, *, snapshot: str = "") -> Fingerprints:
    """Return each table's fingerprint, as the table is now or as an exported `snapshot` shows it."""
    with connect(owner_url) as owner, owner.transaction():
        owner.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        if snapshot:
            owner.execute(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
        tables = [table for (table,) in owner.execute(TABLES)]
        return {table: owner.execute(DIGEST.format(table)).fetchall()[0] for table in tables}
