"""Run everything: the database, the web processes and the worker.

The first run makes a tenant, an owner and a key, and prints them once.
"""

import logging
import os
import socket
import time
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from django.db import connections

import memory_project
from memory_project.cli import bootstrap, supervisor
from memory_project.cli.database import OWNER_URL, Database
from memory_project.cli.first_run import demo_welcome, set_up_demo, set_up_if_new, welcome
from memory_project.cli.listening import host_option, listen, local_address, port_option
from memory_project.cli.postgres.embedded import EmbeddedServer
from memory_project.cli.supervisor import Child
from memory_project.server.metrics import SHARED_FOLDER
from recalld_core.db.checks import check_database_roles

WATCH_SECONDS, RETRY_SECONDS = 0.25, 2
MEMORY = "/dev/shm"

logger = logging.getLogger(__name__)


@click.command("serve")
@host_option
@port_option
@click.option(
    "--processes",
    default=1,
    type=click.IntRange(1, 16),
    envvar="RECALLD_WEB_PROCESSES",
    help="Web processes. Each holds its own copy of the model.",
)
@click.option(
    "--demo", is_flag=True, envvar="RECALLD_DEMO", help="Add a tenant with a year of made-up history."
)
@click.pass_obj
def command(database: Database, host: str, port: int, processes: int, demo: bool) -> None:
    # This process holds the socket, so requests wait instead of being refused while a web process restarts.
    with listen(host=host, port=port) as listener, _folder_for_metrics() as metrics_folder:
        bootstrap.migrate(database)
        check_database_roles()
        demo_passwords = set_up_demo() if demo else None
        credentials = set_up_if_new()
        connections.close_all()
        if credentials:
            click.echo("Starting. The first time, that includes downloading the model.", err=True)
        address = local_address(listener)
        children = _children(listener, web_processes=processes, metrics_folder=metrics_folder)
        # The socket closes first, so that a proxy is refused at once while the last requests finish.
        with supervisor.running(children), listener:
            try:
                _wait_until_answering(address, children)
                if demo_passwords:
                    click.echo(demo_welcome(demo_passwords, url=f"http://{address}"))
                click.echo(f"recalld is ready at http://{address} (API reference: /v1/docs)")
            finally:
                # The credentials are stored only as hashes, so even a failed start must show them.
                if credentials:
                    click.echo(welcome(credentials, url=f"http://{address}"))
            _watch(database, children)


def _folder_for_metrics() -> TemporaryDirectory[str]:
    """Return a temporary folder for the metrics files, in memory where possible.

    The files are memory-mapped, and writing to a mapped file on a full disk kills the process.
    """
    return TemporaryDirectory(prefix="recalld-metrics-", dir=MEMORY if os.access(MEMORY, os.W_OK) else None)


def _children(listener: socket.socket, *, web_processes: int, metrics_folder: str) -> list[Child]:
    # The children run this very copy of the code, installed or not, whatever the working folder holds.
    path = [*filter(None, [os.environ.get("PYTHONPATH")]), str(Path(memory_project.__file__).parent.parent)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
    descriptor = listener.fileno()
    for_web = {**environment, OWNER_URL: "", SHARED_FOLDER: metrics_folder}
    web = [
        Child(["web", "--fd", str(descriptor)], for_web, descriptors=[descriptor])
        for _ in range(web_processes)
    ]
    return [*web, Child(["worker"], environment)]


def _wait_until_answering(address: str, children: Sequence[Child]) -> None:
    while not _answers(address):
        for child in children:
            if child.has_ended:
                raise click.ClickException(f"The {child.name} process could not start, for the reason above.")


def _answers(address: str) -> bool:
    with closing(HTTPConnection(address, timeout=2)) as connection:
        try:
            connection.request("GET", "/healthz")
            connection.getresponse()
        except (OSError, HTTPException):
            time.sleep(WATCH_SECONDS)
            return False
    return True


def _watch(database: Database, children: Sequence[Child]) -> None:
    while True:
        time.sleep(WATCH_SECONDS)
        if database.embedded and not database.embedded.is_running():
            _restart(database.embedded)
        for child in children:
            child.keep_alive()


def _restart(postgres: EmbeddedServer) -> None:
    """Restart the embedded Postgres.

    On a full disk that fails, and the web processes answer 503 meanwhile.
    """
    logger.warning("Postgres ended. Restarting it.")
    try:
        postgres.ensure_running()
    except (click.ClickException, OSError):
        logger.error("Postgres did not start. Check the free space, and read %s.", postgres.log)
        time.sleep(RETRY_SECONDS)
