"""Make Postgres plan every tenant's queries alike, whatever its size and age.

With ordinary statistics, Postgres estimates one row for a tenant that is newer than the last ANALYZE, so
`Isolate` turns them off for `tenant_id`. With none at all, it estimates one row for any table of under 300
rows. Either estimate makes it nest whole scans, and a join of a few hundred rows can then take a minute.
"""

from recalld_core.db.roles import owner_connection, tenant_tables

ASSUMED_TENANTS = 20
"""A tenant is taken to have a twentieth of each table. A much larger share would invite sequential scans."""


def fix_tenants_share() -> None:
    """Store a statistic for each `tenant_id` that lacks one. ANALYZE leaves it alone.

    This runs after every migration, because a dump does not keep statistics.
    """
    owner = owner_connection()
    if owner.get_database_version() < (18,):  # An older Postgres cannot be given a statistic.
        return
    with owner.cursor() as cursor:
        cursor.execute(
            """SELECT pg_restore_attribute_stats(
                   'schemaname', schemaname::text, 'relname', tablename::text, 'attname', 'tenant_id',
                   'inherited', false, 'avg_width', 16, 'n_distinct', %s::real
               )
               FROM (
                   SELECT schemaname, tablename FROM pg_tables
                   WHERE schemaname = current_schema AND tablename = ANY(%s)
                   EXCEPT SELECT schemaname, tablename FROM pg_stats WHERE attname = 'tenant_id'
               ) lacking""",
            [ASSUMED_TENANTS, [model._meta.db_table for model in tenant_tables()]],
        )
