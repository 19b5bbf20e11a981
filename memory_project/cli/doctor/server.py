"""Check the Postgres server's versions, settings and free disk space."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings

from memory_project.cli.database import Database
from memory_project.cli.doctor import Finding, error, ok, warning
from memory_project.cli.postgres import provisioning
from recall.indexing.ann.indexes import SOUND_PGVECTOR

OLDEST_PGVECTOR = (0, 8)
GIGABYTE = 2**30
SCARCE_BYTES, LOW_BYTES = GIGABYTE // 4, 2 * GIGABYTE
LOSS, LEAK = "a crash can lose acknowledged writes", "Postgres's log can quote memory text"
SAFE_VALUES = {  # The first value of each setting is the one that the doctor recommends.
    "fsync": (("on",), LOSS),
    "full_page_writes": (("on",), LOSS),
    "synchronous_commit": (("on", "local", "remote_write", "remote_apply"), LOSS),
    "autovacuum": (("on",), "tables and indexes grow without end, and search slows"),
    "log_min_error_statement": (("panic",), LEAK),
    "log_min_messages": (("log", "fatal", "panic"), LEAK),
    "log_error_verbosity": (("terse",), LEAK),
    "log_statement": (("none", "ddl"), LEAK),
    "log_min_duration_statement": (("-1",), LEAK),
}


def findings(database: Database) -> Iterator[Finding]:
    with provisioning.connect(database.service_url) as connection:
        values: dict[str, str] = dict(connection.execute("SELECT name, setting FROM pg_settings").fetchall())
        pgvector = provisioning.pgvector_version(connection)
    yield ok("database", f"Postgres {values['server_version']}{', embedded' if database.embedded else ''}.")
    yield _pgvector(pgvector, embedded=database.embedded is not None)
    yield from list(_unsafe(values)) or [ok("postgres", "Commits are durable, and its log quotes no text.")]
    yield _connections(int(values["max_connections"]) - int(values["superuser_reserved_connections"]))
    if database.embedded:
        yield _disk(database.embedded.folder, setting="RECALLD_DATA_DIR")
    yield _disk(Path(tempfile.gettempdir()), setting="TMPDIR")


def _pgvector(version: tuple[int, ...], *, embedded: bool) -> Finding:
    named = f"pgvector {'.'.join(map(str, version))}"
    upgrade = "Install pgvector 0.8.4 or later, and as a superuser run: ALTER EXTENSION vector UPDATE;"
    if embedded:
        upgrade = "Stop the service, and run `recalld postgres update`."
    if not version:
        return error("pgvector", "It is not installed.", fix="As a superuser, run: CREATE EXTENSION vector;")
    if version < OLDEST_PGVECTOR:
        return error("pgvector", f"{named} is too old to search with.", fix=upgrade)
    if version < SOUND_PGVECTOR and settings.VECTOR_INDEX == "hnsw":
        detail = f"In {named}, vacuum can damage the HNSW index that RECALLD_VECTOR_INDEX asks for."
        return warning("pgvector", detail, fix=f"Unset it, or update pgvector. {upgrade}")
    if version < SOUND_PGVECTOR:
        return ok("pgvector", f"{named}. Before 0.8.4, large scopes get IVFFlat indexes in place of HNSW.")
    return ok("pgvector", f"{named}.")


def _unsafe(values: dict[str, str]) -> Iterator[Finding]:
    for name, (safe, risk) in SAFE_VALUES.items():
        if values[name] not in safe:
            yield warning(
                "postgres",
                f"{name} is {values[name]}, so {risk}.",
                fix=f"Set {name} = {safe[0]} in postgresql.conf, and reload. A role can override it.",
            )


def _connections(allowed: int) -> Finding:
    # Each web process has two more connections for monitoring. A job uses a second one to renew its lease.
    web = settings.WEB_PROCESSES * (settings.WEB_THREADS + 2)
    needed = web + 2 * settings.WORKERS + 9
    detail = f"One `serve` with these settings can open about {needed}, and Postgres allows {allowed}."
    if needed > allowed:
        return warning("connections", detail, fix="Raise max_connections, or lower RECALLD_WEB_THREADS.")
    return ok("connections", detail)


def _disk(folder: Path, *, setting: str) -> Finding:
    free = shutil.disk_usage(folder).free
    detail = f"{free / GIGABYTE:,.1f} GB are free at {folder}."
    if free >= LOW_BYTES:
        return ok("disk", detail)
    report = error if free < SCARCE_BYTES else warning
    return report("disk", detail, fix=f"Free some space, or move {setting} to a larger disk.")
