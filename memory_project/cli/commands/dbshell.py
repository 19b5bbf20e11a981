"""Open psql as the database's owner.

Further arguments go to psql, as in: recalld dbshell -c 'SELECT 1'
"""

import os
import shutil
import signal
import subprocess
import sys

import click
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memory_project.cli.database import Database, open_database


@click.command("dbshell", context_settings={"ignore_unknown_options": True})
@click.argument("psql_arguments", nargs=-1, type=click.UNPROCESSED)
def command(psql_arguments: tuple[str, ...]) -> None:
    with open_database() as database:
        parameters = {name: str(value) for name, value in conninfo_to_dict(database.require_owner()).items()}
        environment = dict(os.environ)
        # Other users could read a password on the command line.
        if password := parameters.pop("password", ""):
            environment["PGPASSWORD"] = password
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is left to psql, where it cancels a query.
        arguments = [_psql(database), "--dbname", make_conninfo(**parameters), *psql_arguments]
        sys.exit(subprocess.run(arguments, env=environment).returncode)


def _psql(database: Database) -> str:
    folder = database.embedded.programs() if database.embedded else os.environ.get("RECALLD_POSTGRES_BIN")
    if found := shutil.which("psql", path=folder or None):
        return found
    raise click.ClickException("psql was not found. Install Postgres's client, or set RECALLD_POSTGRES_BIN.")
