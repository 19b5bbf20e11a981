"""Make a database available to Django: the server at `DATABASE_URL`, or otherwise the embedded one."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import click
import psycopg
from psycopg.conninfo import conninfo_to_dict

from memory_project.cli.postgres import provisioning
from memory_project.cli.postgres.embedded import OWNER, SERVICE, EmbeddedServer, embedded_server
from memory_project.environment import data_dir

SERVICE_URL = "DATABASE_URL"
OWNER_URL = "RECALLD_OWNER_DATABASE_URL"
PARTING_SECONDS = 1  # Postgres still lists a session for a moment after it has closed.


@dataclass(frozen=True)
class Database:
    service_url: str
    owner_url: str  # This is empty when only the service's role is known.
    embedded: EmbeddedServer | None = None

    def require_owner(self) -> str:
        if not self.owner_url:
            raise click.ClickException(f"This command needs the database's owner: set {OWNER_URL}.")
        return self.owner_url

    def require_service_stopped(self) -> None:
        role = conninfo_to_dict(self.service_url).get("user")
        query = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND usename = %s"
        deadline = time.monotonic() + PARTING_SECONDS
        with provisioning.connect(self.require_owner()) as owner:
            while sessions := owner.execute(query, [role]).rowcount:
                if time.monotonic() > deadline:
                    raise click.ClickException(
                        f"The service is still connected to the database (sessions of {role}: {sessions}). "
                        "Stop it and any pooler, and run this on Postgres directly. Nothing was changed."
                    )
                time.sleep(0.05)


@contextmanager
def open_database(*, with_owner: bool = True) -> Iterator[Database]:
    """Provide a database, and export its URLs for the settings to read. Call `django.setup()` inside."""
    service_url, owner_url = os.environ.get(SERVICE_URL, ""), os.environ.get(OWNER_URL, "")
    with ExitStack() as stack:
        if service_url or owner_url:
            database = _outside(service_url=service_url, owner_url=owner_url)
        else:
            database = _embedded(stack.enter_context(embedded_server(data_dir())))
        # The owner's URL is set to empty rather than unset, since a child process would refill it from
        # `.env`.
        urls = {SERVICE_URL: database.service_url, OWNER_URL: database.owner_url if with_owner else ""}
        stack.enter_context(_exported(urls))
        yield database


def _embedded(server: EmbeddedServer) -> Database:
    database = Database(service_url=server.url(SERVICE), owner_url=server.url(OWNER), embedded=server)
    with provisioning.connect_creating_database(database.owner_url) as owner:
        provisioning.provision(owner, service_url=database.service_url)
    return database


def _outside(*, service_url: str, owner_url: str) -> Database:
    for name, url in ((SERVICE_URL, service_url), (OWNER_URL, owner_url)):
        if url and not url.startswith(("postgres://", "postgresql://")):
            raise click.ClickException(
                f"{name} must look like postgresql://USER:PASSWORD@HOST:5432/DATABASE."
            )
    first_url = owner_url or service_url
    with (
        _blaming(OWNER_URL if owner_url else SERVICE_URL),
        provisioning.connect_creating_database(first_url) as connection,
    ):
        if service_url and owner_url:
            provisioning.provision(connection, service_url=service_url)
        elif owner_url or provisioning.may_create_roles(connection):
            owner_url = first_url
            service_url = provisioning.provision_with_own_role(connection, owner_url=owner_url)
    if owner_url:
        with _blaming(f"the service's role ({SERVICE_URL})"):
            provisioning.connect(service_url).close()
    return Database(service_url=service_url, owner_url=owner_url)


@contextmanager
def _blaming(setting: str) -> Iterator[None]:
    try:
        yield
    except psycopg.ProgrammingError as error:
        # libpq quotes a URL that it cannot parse, password and all.
        reason = error.diag.message_primary or "it is not a valid URL"
        raise click.ClickException(f"Could not use {setting}: {reason}") from error
    except psycopg.Error as error:
        raise click.ClickException(f"Could not use {setting}: {str(error).splitlines()[0]}") from error


@contextmanager
def _exported(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
