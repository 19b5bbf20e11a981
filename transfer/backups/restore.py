"""Restore a backup in one transaction, so that a failure at any step leaves the database as it was."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.apps import apps
from django.core.management.color import no_style
from django.db import DatabaseError, DataError, IntegrityError, ProgrammingError, transaction
from django.db.migrations.executor import MigrationExecutor

from recalld_core.db import sharding
from recalld_core.db.planning import fix_tenants_share
from recalld_core.db.roles import OWNER_ALIAS, acting_as_owner, grant_to_service, owner_connection
from recalld_core.db.schema import (
    Migration,
    applied_migrations,
    foreign_keys_lifted,
    migration_lock,
    refuse_if_newer,
    tables_after,
    unknown_migrations,
)
from recalld_core.errors import Conflict, Invalid
from tenants.models import Member, Tenant
from transfer.backups.dump import COPYING, copy_statement
from transfer.backups.file import Backup, Table
from transfer.backups.removals import Removal, list_removals
from transfer.backups.replay import Repeated, repeat

FIRST_MIGRATIONS = {("tenants", "0001_initial"), ("recall", "0001_initial")}


@dataclass(frozen=True, kw_only=True)
class Restored:
    rows: int
    repeated: Repeated
    over_its_own_tenants: bool
    """This is true if the replaced database knew any restored tenant, and so knew its later erasures."""


def is_in_use() -> bool:
    """Return whether a restore would destroy anything.

    A schema with no tenant and no member is not in use.
    """
    owner = owner_connection()
    applied = applied_migrations(owner)
    if applied and not applied >= FIRST_MIGRATIONS:
        raise Conflict(
            f"The database {owner.settings_dict['NAME']} belongs to another Django project, or its first "
            "migration was cut short. Nothing was changed. Restore into a new one."
        )
    if unknown_migrations(applied):
        return True
    tables = {Tenant._meta.db_table, Member._meta.db_table} & set(owner.introspection.table_names())
    with owner.cursor() as cursor:
        return any(cursor.execute(f"SELECT FROM {table} LIMIT 1").rowcount for table in tables)


def restore(
    backup: Backup, *, replace: bool = False, removals: Sequence[Removal] = (), with_own_removals: bool = True
) -> Restored:
    """Restore a backup, and then repeat the later `removals` and those of the database that it replaces."""
    _check(backup)
    owner, known = owner_connection(), set[UUID]()
    with migration_lock(), transaction.atomic(using=OWNER_ALIAS), owner.cursor() as cursor:
        cursor.execute(COPYING)
        if shards := sharding.shard_count(owner):
            sharding.use_one_connection_a_worker(cursor)
        if present := _present_tables():
            cursor.execute(f"LOCK {', '.join(present)}")
            if is_in_use() and not replace:
                raise Conflict("This database is in use. To overwrite it, add --replace.")
            if with_own_removals and Tenant._meta.db_table in present:
                own = _own_removals()
                removals = [*removals, *own]
                tenants = cursor.execute(f"SELECT id FROM {Tenant._meta.db_table}").fetchall()
                known = {*(tenant_id for (tenant_id,) in tenants), *(removal.tenant_id for removal in own)}
            cursor.execute(f"DROP TABLE {', '.join(present)}")
        _migrate(only=backup.manifest.migrations)
        _load(backup)
        _migrate()
        _restart_sequences()
        grant_to_service()
        fix_tenants_share()
        with acting_as_owner():
            over_its_own = Tenant.objects.filter(id__in=known).exists()
            repeated = repeat(removals)
        if shards:
            owner.check_constraints()  # Postgres cannot alter a table that has deferred checks pending.
            sharding.distribute(shards=shards)
    rows = sum(table.rows for table in backup.manifest.tables)
    return Restored(rows=rows, repeated=repeated, over_its_own_tenants=over_its_own)


def _check(backup: Backup) -> None:
    manifest = backup.manifest
    if not manifest.tables:
        raise Invalid(f"{backup.path} holds only erasures. Give it as --erasures, beside a whole backup.")
    refuse_if_newer(manifest.migrations, of=str(backup.path))
    if odd := set(tables_after(manifest.migrations)) ^ {table.name for table in manifest.tables}:
        raise backup.damaged(f"its tables are not those of its release ({min(odd)}).")


def _present_tables() -> list[str]:
    """Return recalld's tables in this database.

    A newer release's tables are recognised by their app's prefix.
    """
    owner = owner_connection()
    applied = applied_migrations(owner)
    ours = {*tables_after(applied), "django_migrations"}
    newer = tuple(f"{app}_" for app, _ in unknown_migrations(applied))
    return [name for name in owner.introspection.table_names() if name in ours or name.startswith(newer)]


def _own_removals() -> list[Removal]:
    try:
        return list_removals()
    except DatabaseError as error:
        raise Conflict(
            f"This database's erasures cannot be read ({str(error).splitlines()[0]}), "
            "so nothing was changed. To restore without them, add --no-own-erasures."
        ) from None


def _migrate(*, only: set[Migration] | None = None) -> None:
    executor = MigrationExecutor(owner_connection())
    newest = executor.loader.graph.leaf_nodes()
    plan = [
        (migration, backwards)
        for migration, backwards in executor.migration_plan(newest)
        if only is None or (migration.app_label, migration.name) in only
    ]
    if plan:
        executor.migrate(newest, plan=plan)


def _load(backup: Backup) -> None:
    names = [table.name for table in backup.manifest.tables]
    try:
        with foreign_keys_lifted(names), owner_connection().cursor() as cursor:
            cursor.execute(f"TRUNCATE {', '.join(names)}")  # This removes any rows that a migration inserted.
            for table in backup.manifest.tables:
                _copy_in(backup, table)
            cursor.execute(f"ANALYZE {', '.join(names)}")
    except (DataError, IntegrityError, ProgrammingError) as error:
        # Postgres's message is left out, because it may quote a row.
        raise backup.damaged(f"Postgres refused its rows ({type(error.__cause__).__name__}).") from None


def _copy_in(backup: Backup, table: Table) -> None:
    owner = owner_connection()
    with owner.cursor() as cursor, owner.wrap_database_errors:
        with cursor.copy(copy_statement(table.name, table.columns, "FROM STDIN")) as rows:
            for block in backup.blocks(table.name):
                rows.write(block)
        if cursor.rowcount != table.rows:
            raise backup.damaged(f"{table.name} has {cursor.rowcount} rows, not {table.rows}.")


def _restart_sequences() -> None:
    owner = owner_connection()
    with owner.cursor() as cursor:
        for statement in owner.ops.sequence_reset_sql(no_style(), apps.get_models(include_auto_created=True)):
            cursor.execute(statement)
