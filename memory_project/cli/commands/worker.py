"""Run the background jobs and their schedules."""

import click

from memory_project.cli.pool import run_pool
from tenants.checks import check_database_roles


@click.command("worker")
def command() -> None:
    check_database_roles()
    run_pool()
