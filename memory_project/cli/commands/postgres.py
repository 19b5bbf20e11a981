"""Update the embedded Postgres and its pgvector."""

import os

import click

from memory_project.cli import bootstrap
from memory_project.cli.database import OWNER_URL, SERVICE_URL, open_database
from memory_project.cli.postgres import locks, programs, provisioning
from memory_project.environment import data_dir


@click.group("postgres")
def command() -> None:
    pass


@command.command()
def update() -> None:
    """Install the newest build of the data's major version, and update pgvector in the database.

    Stop the service first. With RECALLD_POSTGRES_BIN set, it installs nothing, and updates the database to
    the pgvector of that build.
    """
    if os.environ.get(SERVICE_URL) or os.environ.get(OWNER_URL):
        raise click.ClickException(
            "This database is not the embedded one. Update it with your server's own tools, and then, as a "
            "superuser, run in it: ALTER EXTENSION vector UPDATE;"
        )
    with bootstrap.plain_errors():
        folder = data_dir()
        if not (recorded := folder / "postgres" / "PG_VERSION").exists():
            raise click.ClickException(f"There is no database in {folder}. Check RECALLD_DATA_DIR.")
        with locks.locked(folder / locks.CONTROL):  # Nothing can start the server while this lock is held.
            if locks.has_processes(folder):
                raise click.ClickException("The embedded Postgres is running. Stop the service first.")
            if not os.environ.get("RECALLD_POSTGRES_BIN") and not programs.update(int(recorded.read_text())):
                click.echo("No newer build is available.")
        with open_database() as database, provisioning.connect(database.owner_url) as owner:
            owner.execute("ALTER EXTENSION vector UPDATE")
            pgvector = ".".join(map(str, provisioning.pgvector_version(owner)))
            postgres = owner.info.parameter_status("server_version")
            click.echo(f"The database has Postgres {postgres} and pgvector {pgvector}.")
