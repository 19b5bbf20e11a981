"""Create what any server needs before the first migration: the database, the service's role and pgvector."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlsplit

import click
import psycopg
from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict

from memory_project.environment import secret_key

Connection = psycopg.Connection[tuple[Any, ...]]

PROVISIONING_LOCK = 0x7265_6361_6C70  # This is an arbitrary key for an advisory lock.


def connect(url: str, **overrides: Any) -> Connection:
    return psycopg.connect(url, autocommit=True, connect_timeout=10, prepare_threshold=None, **overrides)


def connect_creating_database(url: str) -> Connection:
    try:
        return connect(url)
    except psycopg.OperationalError as refusal:
        # A failed connection has no error code, so whether the database is missing is found by trying.
        if not (name := conninfo_to_dict(url).get("dbname")) or isinstance(refusal, errors.ConnectionTimeout):
            raise
        try:
            with connect(url, dbname="postgres") as maintenance:
                create = sql.SQL("CREATE DATABASE {} ENCODING 'UTF8' TEMPLATE template0")
                with suppress(errors.DuplicateDatabase, errors.UniqueViolation):
                    maintenance.execute(create.format(sql.Identifier(str(name))))
        except psycopg.Error:
            raise refusal from None
    return connect(url)


def may_create_roles(connection: Connection) -> bool:
    query = "SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolcreaterole)"
    return bool(connection.execute(query).rowcount)


def provision(owner: Connection, *, service_url: str) -> None:
    """Create the database, the service's role and pgvector, where they do not exist yet."""
    with _one_at_a_time(owner):
        _ensure_extension(owner)
        _ensure_role(owner, service_url)


def provision_with_own_role(owner: Connection, *, owner_url: str) -> str:
    """Provision a server of which only the owner's URL is known, and return the service's URL."""
    role = f"{owner.info.dbname[:50]}_service"
    # The password is derived rather than stored, so every machine with the owner's URL gets the same one.
    seed = owner.info.password or secret_key()
    password = hashlib.scrypt(seed.encode(), salt=role.encode(), n=2**14, r=8, p=1, dklen=24).hex()
    parts = urlsplit(owner_url)
    address = parts.netloc.rpartition("@")[2]
    service_url = parts._replace(
        netloc=f"{quote(role, safe='')}:{password}@{address}", path=f"/{quote(owner.info.dbname, safe='')}"
    ).geturl()
    origin = f"that of {owner.info.user}" if owner.info.password else "its secret key"
    mark = f"recalld derives this role's password from {origin}."
    with _one_at_a_time(owner):
        _ensure_extension(owner)
        if _ensure_role(owner, service_url):
            owner.execute(sql.SQL("COMMENT ON ROLE {} IS {}").format(sql.Identifier(role), mark))
    try:
        connect(service_url).close()
    except psycopg.OperationalError as refusal:
        # Any other password is one that a running service may depend on.
        marked = "SELECT FROM pg_roles WHERE rolname = %s AND shobj_description(oid, 'pg_authid') = %s"
        if not owner.execute(marked, [role, mark]).rowcount:
            raise click.ClickException(
                f"The role {role} was not made from this URL, so its password is not known. "
                "Set DATABASE_URL and RECALLD_OWNER_DATABASE_URL as the service has them."
            ) from refusal
        with _one_at_a_time(owner):  # The owner's password has changed since the role was made.
            _write_role(owner, "ALTER", role=role, password=password)
    return service_url


def pgvector_version(connection: Connection) -> tuple[int, ...]:
    """Return pgvector's version, or an empty tuple if the extension is not in the database."""
    row = connection.execute("SELECT extversion FROM pg_extension WHERE extname = 'vector'").fetchone()
    return tuple(int(part) for part in row[0].split(".")) if row else ()


@contextmanager
def _one_at_a_time(owner: Connection) -> Iterator[None]:
    # The lock is a transaction's, because behind a pooler a session's lock would outlive this process.
    with owner.transaction():
        owner.execute("SELECT pg_advisory_xact_lock(%s)", [PROVISIONING_LOCK])
        yield


def _ensure_extension(owner: Connection) -> None:
    if pgvector_version(owner):
        return
    try:
        owner.execute("CREATE EXTENSION vector")
    except errors.InsufficientPrivilege as error:
        raise click.ClickException(
            f"The database {owner.info.dbname} lacks pgvector. "
            "As a superuser, run in it: CREATE EXTENSION vector;"
        ) from error
    except (errors.FeatureNotSupported, errors.UndefinedFile) as error:
        raise click.ClickException("This Postgres has no pgvector. Install pgvector 0.8 for it.") from error


def _ensure_role(owner: Connection, service_url: str) -> bool:
    """Create the role if it is missing, and return whether it was created."""
    service = conninfo_to_dict(service_url)
    role = str(service.get("user", ""))
    if not role or owner.execute("SELECT FROM pg_roles WHERE rolname = %s", [role]).rowcount:
        return False
    if not may_create_roles(owner):
        raise click.ClickException(
            f"The role {role} of DATABASE_URL does not exist, and the owner may not create roles. "
            f"As a superuser, run: CREATE ROLE {role} LOGIN PASSWORD '...';"
        )
    _write_role(owner, "CREATE", role=role, password=str(service.get("password", "")))
    return True


def _write_role(owner: Connection, verb: str, *, role: str, password: str) -> None:
    # The password is hashed here, so that it cannot reach the server's log.
    hashed = owner.pgconn.encrypt_password(password.encode(), role.encode()).decode() if password else None
    owner.execute(sql.SQL(verb + " ROLE {} LOGIN PASSWORD {}").format(sql.Identifier(role), hashed))
