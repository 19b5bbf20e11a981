"""Run everything: the database, the web processes and the worker.

The first run makes a tenant, an owner and a key, and prints them once.
"""

import importlib
import logging.config
import multiprocessing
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
from memory_project.cli.database import OWNER_URL, Database, open_database
from memory_project.cli.listening import host_option, listen, local_address, port_option
from memory_project.cli.postgres.embedded import EmbeddedServer
from memory_project.cli.supervisor import Child
from memory_project.environment import METRICS_FOLDER

WATCH_SECONDS, RETRY_SECONDS = 0.25, 2
MEMORY = "/dev/shm"

logger = logging.getLogger(__name__)


@click.command("serve")
@host_option
@port_option
@click.option(
    "--processes",
    type=click.IntRange(1, 16),
    envvar="RECALLD_WEB_PROCESSES",
    help="Web processes, each with its own copy of the model. The default is one for each core, up to four.",
)
@click.option(
    "--demo", is_flag=True, envvar="RECALLD_DEMO", help="Add a tenant with a year of made-up history."
)
@bootstrap.plain_errors()
def command(host: str, port: int, processes: int | None, demo: bool) -> None:
    # This process holds the socket, so requests wait instead of being refused while a web process restarts.
    with (
        open_database() as database,
        listen(host=host, port=port) as listener,
        _folder_for_metrics() as metrics_folder,
    ):
        settings = importlib.import_module("memory_project.settings")
        logging.config.dictConfig(settings.LOGGING)
        address = local_address(listener)
        of_demo, of_credentials = _prepare_in_a_fork(database, url=f"http://{address}", with_demo=demo)
        if of_credentials:
            click.echo("Starting. The first time, that includes downloading the model.", err=True)
        web_processes = processes or settings.WEB_PROCESSES
        children = _children(listener, web_processes=web_processes, metrics_folder=metrics_folder)
        # The socket closes first, so that a proxy is refused at once while the last requests finish.
        with supervisor.running(children), listener:
            try:
                _wait_until_answering(address, children)
                if of_demo:
                    click.echo(of_demo)
                click.echo(f"recalld is ready at http://{address} (API reference: /v1/docs)")
            finally:
                # The credentials are stored only as hashes, so even a failed start must show them.
                if of_credentials:
                    click.echo(of_credentials)
            _watch(database, children)


def _prepare_in_a_fork(database: Database, *, url: str, with_demo: bool) -> tuple[str, str]:
    """Migrate, and set up a new installation. A fork loads the apps, so this process stays small."""
    context = multiprocessing.get_context("fork")
    outcomes = context.SimpleQueue()

    def prepare() -> None:
        try:
            with bootstrap.plain_errors():
                bootstrap.set_up_django()
                bootstrap.migrate(database)
                first_run = importlib.import_module("memory_project.cli.first_run")
                outcomes.put(first_run.prepare(url=url, with_demo=with_demo))
        except click.ClickException as error:
            outcomes.put(error.format_message())
        finally:
            connections.close_all()

    fork = context.Process(target=prepare)
    fork.start()
    fork.join()
    outcome = "Setting up failed, for the reason above." if fork.exitcode else outcomes.get()
    if isinstance(outcome, str):
        raise click.ClickException(outcome)
    of_demo, of_credentials = outcome
    return of_demo, of_credentials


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
    for_web = {**environment, OWNER_URL: "", METRICS_FOLDER: metrics_folder}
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
