"""Shard the tenant tables by tenant on Citus, keeping all of a tenant's rows on one worker node.

The shared tables stay on the coordinator as plain tables.
"""

from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from recalld_core.db.roles import OWNER_ALIAS, owner_connection, tenant_tables
from recalld_core.db.schema import foreign_keys_lifted

ANCHOR = "tenants_ledgerhead"
"""This table is sharded first, and every other tenant table is colocated with it."""
PASSING_ON_THE_TENANT = "citus.propagate_set_commands"


def shard_count(connection: BaseDatabaseWrapper) -> int:
    """Return how many shards each tenant table has, or 0 if the database has not been distributed."""
    with connection.cursor() as cursor:
        if not _has_citus(cursor):
            return 0
        cursor.execute("SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = to_regclass(%s)", [ANCHOR])
        return int(cursor.fetchone()[0])


def workers() -> list[str]:
    """Return the addresses of the Citus nodes that can take shards."""
    with owner_connection().cursor() as cursor:
        if not _has_citus(cursor):
            return []
        cursor.execute(
            """SELECT nodename || ':' || nodeport FROM pg_dist_node
               WHERE isactive AND shouldhaveshards AND noderole = 'primary' AND groupid <> 0 ORDER BY 1"""
        )
        return [address for (address,) in cursor.fetchall()]


def distribute(*, shards: int) -> None:
    """Shard every tenant table in one transaction.

    Connections that were already open must not be used afterwards.
    """
    owner = owner_connection()
    tables = [model._meta.db_table for model in tenant_tables()]
    with transaction.atomic(using=OWNER_ALIAS), owner.cursor() as cursor:
        use_one_connection_a_worker(cursor)
        cursor.execute("SELECT quote_ident(current_database())")
        cursor.execute(f"ALTER DATABASE {cursor.fetchone()[0]} SET {PASSING_ON_THE_TENANT} = 'local'")
        with foreign_keys_lifted(tables):
            for table in sorted(tables, key=lambda table: table != ANCHOR):
                _shard(cursor, table, shards=shards)
            cursor.execute(f"ANALYZE {', '.join(tables)}")
    with owner.cursor() as cursor:
        cursor.execute(f"SET {PASSING_ON_THE_TENANT} = 'local'")


def shard_like_the_others(connection: BaseDatabaseWrapper, table: str) -> None:
    """Shard a table that a migration has just created.

    This does nothing if the database is not distributed.
    """
    if shard_count(connection):
        with connection.cursor() as cursor:
            _shard(cursor, table)


def use_one_connection_a_worker(cursor: CursorWrapper) -> None:
    """Make Citus use one connection to each node for the rest of the transaction.

    Otherwise Citus opens several connections, and each sees a different snapshot.
    """
    cursor.execute("SET LOCAL citus.multi_shard_modify_mode = 'sequential'")


def check_workers_learn_the_tenant(connection: BaseDatabaseWrapper) -> None:
    """Raise unless Citus passes the current tenant on to its worker nodes.

    Without the tenant, row-level security on the nodes hides every row, and each recall is silently empty.
    """
    if not shard_count(connection):
        return
    with connection.cursor() as cursor:
        cursor.execute(f"SHOW {PASSING_ON_THE_TENANT}")
        if cursor.fetchone()[0] != "local":
            raise ImproperlyConfigured(
                "Citus does not tell its workers the tenant. As the owner, run "
                f"ALTER DATABASE ... SET {PASSING_ON_THE_TENANT} = 'local', and restart any pooler."
            )


def _has_citus(cursor: CursorWrapper) -> bool:
    cursor.execute("SELECT FROM pg_extension WHERE extname = 'citus'")
    return bool(cursor.rowcount)


def _shard(cursor: CursorWrapper, table: str, *, shards: int | None = None) -> None:
    layout = (
        f"shard_count => {shards}, colocate_with => 'none'"
        if table == ANCHOR
        else f"colocate_with => '{ANCHOR}'"
    )
    cursor.execute(f"SELECT create_distributed_table(%s, 'tenant_id', {layout})", [table])
    # Citus leaves the rows in the coordinator's own table too, where no erasure would reach them.
    cursor.execute("SELECT truncate_local_data_after_distributing_table(%s)", [table])
