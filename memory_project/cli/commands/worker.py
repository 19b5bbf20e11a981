"""Run the background jobs and their schedules."""

import gc

import click

from memory_project.worker import Worker
from recall.embedders.cores import Duty, take_on
from recalld_core.db.checks import check_database_roles


@click.command("worker")
def command() -> None:
    check_database_roles()
    take_on(Duty.WORKER)
    gc.freeze()  # Otherwise each full collection during a job would walk every module.
    Worker().run()
