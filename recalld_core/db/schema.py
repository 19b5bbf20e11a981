"""The schema as a whole: which release made it, and what it takes to change it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.core.exceptions import ImproperlyConfigured
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.loader import MigrationLoader

from recalld_core.db.roles import owner_connection

MIGRATION_LOCK = 0x7265_6361_6C6C  # "recall"

Migration = tuple[str, str]
"""An app's label, and a migration's name."""


def applied_migrations(connection: BaseDatabaseWrapper) -> set[Migration]:
    # Not Django's recorder, which reads through the alias's connection and not through the one given.
    with connection.cursor() as cursor:
        if "django_migrations" not in connection.introspection.table_names(cursor):
            return set()
        cursor.execute("SELECT app, name FROM django_migrations")
        return set(cursor.fetchall())


def unknown_migrations(applied: set[Migration]) -> set[Migration]:
    """A release that changes what is stored adds a migration, so any of these gives away a newer one."""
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
    """The tables that these migrations leave, which on an older schema are not those of the models."""
    loader = MigrationLoader(None)
    state = loader.project_state(sorted(applied & loader.graph.nodes.keys()))
    models = state.apps.get_models(include_auto_created=True)
    return sorted({model._meta.db_table for model in models if model._meta.managed})


@contextmanager
def migration_lock() -> Iterator[BaseDatabaseWrapper]:
    """Wait for the turn to change the schema. Gives the connection whose open transaction holds the lock.

    It is a transaction's lock on a connection of its own, because a pooler would hand a session's lock on
    to its next client. It ends with the process, however that ends.
    """
    with closing(owner_connection().copy()) as holder:
        holder.set_autocommit(False)
        with holder.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])
        yield holder


@contextmanager
def foreign_keys_lifted(tables: list[str]) -> Iterator[None]:
    """Inside the owner's transaction: let these tables be filled or moved in any order, then check them."""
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
