"""Run the background jobs and their schedules."""

import click
from django.db import connections
from django_q.cluster import Cluster

from tenants.checks import check_database_roles


@click.command("worker")
def command() -> None:
    check_database_roles()
    connections.close_all()  # the cluster forks, and a connection cannot be shared
    cluster = Cluster()
    cluster.start()
    cluster.sentinel.join()  # until SIGTERM or Ctrl-C, which the cluster handles
    if cluster.sentinel.exitcode:
        raise click.ClickException("The job cluster failed.")
