"""Run one web process: the API and the screens."""

import gc
import logging
import os
import signal
import socket
from contextlib import suppress

import click
import uvicorn
from django.conf import settings
from django.db import connections
from django.urls import get_resolver
from django.utils import timezone

from memory_project.asgi import application
from memory_project.cli.listening import BACKLOG, host_option, listen, local_address, port_option
from memory_project.cli.supervisor import GRACE_SECONDS
from memory_project.server import request_log
from memory_project.server.protocol import BoundedProtocol
from recall.embedders import EmbedderError, get_embedder, resolve_embedder_id
from recall.embedders.cores import Duty, take_on
from recall.ranking.periods import named_periods
from recalld_core.db.checks import check_database_roles

# This is longer than a proxy's usual 60 seconds, so that the proxy always hangs up first.
KEEP_ALIVE_SECONDS = 75
YOUNG_OBJECTS = 20_000
"""A recall makes a few thousand objects. At the default of 700, the collector would run within each."""


@click.command("web")
@host_option
@port_option
@click.option("--fd", type=int, help="Serve this inherited socket, in place of --host and --port.")
@click.option("--access-log", is_flag=True, envvar="RECALLD_ACCESS_LOG", help="Log each request.")
def command(host: str, port: int, fd: int | None, access_log: bool) -> None:
    check_database_roles()
    connections.close_all()
    listener = listen(host=host, port=port) if fd is None else socket.socket(fileno=fd)
    warm_up()
    gc.freeze()  # Otherwise a full collection would walk every module, and stall a request for 50 ms.
    gc.set_threshold(YOUNG_OBJECTS)
    if fd is None:
        click.echo(f"Listening on http://{local_address(listener)}")
    if access_log:
        request_log.logger.setLevel(logging.INFO)
    configuration = uvicorn.Config(
        application,
        backlog=BACKLOG,
        http=BoundedProtocol,
        ws="none",
        lifespan="off",
        server_header=False,
        log_config=None,
        access_log=False,  # uvicorn's access log would print query strings.
        proxy_headers=bool(settings.TRUSTED_PROXIES),
        forwarded_allow_ips=settings.TRUSTED_PROXIES,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    # uvicorn gives the requests in flight their time, and then raises the signal again. A plain exit would
    # wait without end for a thread that has overrun it.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: os._exit(0))
    uvicorn.Server(configuration).run(sockets=[listener])


def warm_up() -> None:
    """Load the routes, the date patterns and the embedder now, so that no request waits for them."""
    take_on(Duty.WEB)
    get_resolver().check()
    named_periods("yesterday, or on 1 May", today=timezone.now().date(), language="english")
    embedder_id = resolve_embedder_id(settings.EMBEDDER)
    if embedder_id.startswith("local/"):
        get_embedder(embedder_id).embed_query("ready")
    else:
        with suppress(EmbedderError):  # A hosted embedder's outage must not stop the start.
            get_embedder(embedder_id)
