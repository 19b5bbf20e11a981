"""Find out which release made the schema, and take the locks that are needed to change it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.core.exceptions import ImproperlyConfigured
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.loader import MigrationLoader

from recalld_core.db.roles import owner_connection

MIGRATION_LOCK = 0x7265_6361_6C6C  # "recall"

Migration = tuple[str, str]
"""A migration is identified by its app's label and its name."""


def applied_migrations(connection: BaseDatabaseWrapper) -> set[Migration]:
    # Django's recorder is not used, because it would read through the alias's connection instead of this one.
    with connection.cursor() as cursor:
        if "django_migrations" not in connection.introspection.table_names(cursor):
            return set()
        cursor.execute("SELECT app, name FROM django_migrations")
        return set(cursor.fetchall())


def unknown_migrations(applied: set[Migration]) -> set[Migration]:
    """Return the applied migrations that this release does not have.

    Any such migration comes from a newer release.
    """
    on_disk = MigrationLoader(None).disk_migrations
    squashed = {replaced for migration in on_disk.values() for replaced in migration.replaces}
    return applied - on_disk.keys() - squashed


def refuse_if_newer(applied: set[Migration], *, of: str = "The database") -> None:
    if unknown := unknown_migrations(applied):
        raise ImproperlyConfigured(
            f"{of} is from a newer release of recalld: it has the migration {'.'.join(min(unknown))}, "
            "which this release does not know. Nothing was changed. Install that release or a later one."
        )


def tables_after(applied: set[Migration]) -> list[str]:
    """Return the tables that exist after these migrations.

    On an older schema they differ from today's models.
    """
    loader = MigrationLoader(None)
    state = loader.project_state(sorted(applied & loader.graph.nodes.keys()))
    models = state.apps.get_models(include_auto_created=True)
    return sorted({model._meta.db_table for model in models if model._meta.managed})


@contextmanager
def migration_lock() -> Iterator[BaseDatabaseWrapper]:
    """Wait for the lock on schema changes, and yield the connection whose open transaction holds it.

    The lock belongs to a transaction on a separate connection, because a pooler would pass a session's lock
    on to its next client. The lock is released however the process ends.
    """
    with closing(owner_connection().copy()) as holder:
        holder.set_autocommit(False)
        with holder.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])
        yield holder


@contextmanager
def foreign_keys_lifted(tables: list[str]) -> Iterator[None]:
    """Drop these tables' foreign keys during the block, so that the tables can be filled in any order.

    The keys are added again, and so checked, at the end. Call this inside the owner's transaction.
    """
    with owner_connection().cursor() as cursor:
        cursor.execute(
            """SELECT conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid)
               FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY(%s::regclass[])""",
            [tables],
        )
        keys = cursor.fetchall()
        for table, name, _ in keys:
            cursor.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
        yield
        for table, name, definition in keys:
            cursor.execute(f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")
