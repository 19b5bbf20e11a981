"""Run the background jobs and their schedules."""

import gc

import click
from django_q.signals import post_execute_in_worker

from memory_project.cli.pool import run_pool
from memory_project.server import logs
from recall.embedders.cores import Duty, take_on
from recalld_core.db.checks import check_database_roles


@click.command("worker")
def command() -> None:
    check_database_roles()
    post_execute_in_worker.connect(logs.scrub_failed_task)
    take_on(Duty.WORKER)
    gc.freeze()  # a slice makes enough objects for a full collection, which would walk every module
    run_pool()
