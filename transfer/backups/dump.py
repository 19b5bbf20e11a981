"""Write a backup from one snapshot, while the service keeps running."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from io import BufferedWriter, RawIOBase
from typing import IO, cast

from django.db import OperationalError, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone
from psycopg import sql
from psycopg.errors import LockNotAvailable

from recalld_core.db import sharding
from recalld_core.db.roles import OWNER_ALIAS, owner_connection
from recalld_core.db.schema import (
    Migration,
    applied_migrations,
    migration_lock,
    refuse_if_newer,
    tables_after,
)
from recalld_core.errors import NotFound
from transfer.backups.file import BLOCK_BYTES, BackupManifest, BackupWriter, Table
from transfer.backups.removals import Removal, list_removals

# These settings override the server's, so that a copy has no time limit, misses no row that a policy would
# hide, and writes values that read back exactly.
COPYING = """
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL row_security = off; SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = ISO
"""
PAUSE_SECONDS, SECONDS_BETWEEN_PAUSES = 1, 3


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    at: datetime
    migrations: set[Migration]
    tables: list[str]


def take_backup(file: IO[bytes]) -> BackupManifest:
    with snapshot() as moment:
        return write_backup(moment, file)


def take_removals(file: IO[bytes], *, keeping: Sequence[Removal]) -> BackupManifest:
    """Write a file that lists only the removals.

    `keeping` holds the removals of the file that this one replaces, which a rebuilt database has forgotten.
    """
    with snapshot() as moment, BackupWriter(file) as writer:
        manifest = BackupManifest(taken_at=moment.at, migrations=moment.migrations, tables=[])
        distinct = {removal.as_json(): removal for removal in [*keeping, *list_removals()]}
        writer.finish(manifest, list(distinct.values()))
    return manifest


@contextmanager
def snapshot() -> Iterator[Snapshot]:
    """Give the owner's connection one snapshot for the block, while no migration can change a table."""
    with transaction.atomic(using=OWNER_ALIAS):
        yield _take_snapshot()


def write_backup(moment: Snapshot, file: IO[bytes]) -> BackupManifest:
    with BackupWriter(file) as writer:
        copied = [_copy_out(name, writer.table(name)) for name in moment.tables]
        manifest = BackupManifest(taken_at=moment.at, migrations=moment.migrations, tables=copied)
        writer.finish(manifest, list_removals())
    return manifest


def copy_statement(table: str, columns: list[str], direction: str) -> sql.Composed:
    names = sql.SQL(", ").join(map(sql.Identifier, columns))
    return sql.SQL("COPY {} ({}) " + direction).format(sql.Identifier(table), names)


def _take_snapshot() -> Snapshot:
    # The migration lock is held only briefly, because `serve` takes it at each start and must not wait for a
    # backup.
    with migration_lock() as holder, owner_connection().cursor() as cursor:
        if not (migrations := applied_migrations(holder)):
            raise NotFound("This database is empty. Is RECALLD_DATA_DIR or DATABASE_URL the service's?")
        refuse_if_newer(migrations)
        tables = tables_after(migrations)
        cursor.execute(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {COPYING}")
        if sharding.shard_count(holder):
            sharding.use_one_connection_a_worker(cursor)
            _pause_writes(holder)
        cursor.execute(f"LOCK {', '.join(tables)} IN ACCESS SHARE MODE")
        # This first read fixes the snapshot on every node.
        cursor.execute(f"SELECT count(*) FROM {sharding.ANCHOR}")
        return Snapshot(at=timezone.now(), migrations=migrations, tables=tables)


def _pause_writes(holder: BaseDatabaseWrapper) -> None:
    """Pause all writes until the transaction of `holder` ends, because each Citus node takes its own
    snapshot.

    A change that spans two nodes, such as a version and its job, updates its ledger's head. While the heads
    are locked, either all nodes see such a change or none does.
    """
    with holder.cursor() as cursor:
        # Every tenant's writers queue behind this wait, so it times out and retries rather than wait for a
        # long import.
        cursor.execute(f"SET LOCAL lock_timeout = '{PAUSE_SECONDS}s'; SAVEPOINT unpaused")
        while True:
            try:
                cursor.execute(f"LOCK {sharding.ANCHOR} IN EXCLUSIVE MODE")
                return
            except OperationalError as error:
                if not isinstance(error.__cause__, LockNotAvailable):
                    raise
            cursor.execute("ROLLBACK TO unpaused")
            time.sleep(SECONDS_BETWEEN_PAUSES)


def _copy_out(name: str, member: IO[bytes]) -> Table:
    owner = owner_connection()
    # COPY gives one row at a time, and the compressor is much quicker with large blocks.
    with BufferedWriter(cast("RawIOBase", member), BLOCK_BYTES) as output, owner.cursor() as cursor:
        cursor.execute(
            """SELECT attname FROM pg_attribute
               WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
               ORDER BY attnum""",
            [name],
        )
        columns = [column for (column,) in cursor.fetchall()]
        with owner.wrap_database_errors, cursor.copy(copy_statement(name, columns, "TO STDOUT")) as rows:
            for row in rows:
                output.write(row)
        return Table(name=name, columns=columns, rows=cursor.rowcount)
