"""Bring the database's schema up to date."""

import click

from memory_project.cli import bootstrap
from memory_project.cli.database import Database


@click.command("migrate")
@click.pass_obj
def command(database: Database) -> None:
    bootstrap.migrate(database, verbosity=1)
