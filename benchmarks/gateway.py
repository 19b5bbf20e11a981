"""Compare our gateway with stock WSGI servers on real recalls.

    pip install --target /some/folder a2wsgi granian waitress
    PYTHONPATH=/some/folder python -m benchmarks.gateway

Every server answers from one database. Each query goes to all of them in a shuffled order, so that other
load on the machine slows them alike. The stock servers get the same warm-up and the same saved round trip to
Postgres as ours, but do none of our request logging, metrics or body limits.
"""

import gc
import os
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import click
from django.core.signals import request_started
from django.core.wsgi import get_wsgi_application

from harness.service import CHECKOUT, START_SECONDS, Client, Service, start_service
from memory_project.cli.database import open_database

OURS = "ours"
STOCK_SERVERS = ("a2wsgi", "granian", "waitress")
HOST, THREADS, WARM_UP_ROUNDS = "127.0.0.1", 8, 30
SUBJECTS = ("invoice", "refund", "parcel", "password", "contract", "warranty", "booking", "discount")
EVENTS = ("is late", "was cancelled", "needs approval", "has expired", "was sent twice", "is missing")


@click.command(help=__doc__)
@click.option("--rounds", default=400, help="How many recalls each server answers.")
@click.option("--serve", type=(str, int), hidden=True)
def main(rounds: int, serve: tuple[str, int] | None) -> None:
    if serve:
        _serve(*serve)
        return
    with start_service() as service, ExitStack() as stack:
        ours = service.new_tenant()
        for subject in SUBJECTS:
            for event in EVENTS:
                ours.post("/v1/sources", {"text": f"If the {subject} {event}, write to the {subject} desk."})
        ours.wait_until_indexed()
        urls = {name: stack.enter_context(_stock_server(name, service)) for name in STOCK_SERVERS}
        clients = {OURS: ours} | {name: Client(url, api_key=ours.api_key) for name, url in urls.items()}
        _time_recalls(clients, rounds=WARM_UP_ROUNDS)
        times = _time_recalls(clients, rounds=rounds)
    for name, own in times.items():
        extra = [theirs - our for theirs, our in zip(own, times[OURS], strict=True)]
        medians = [statistics.median(random.choices(extra, k=rounds)) for _ in range(1000)]
        low, *_, high = statistics.quantiles(medians, n=40)
        click.echo(
            f"{name:9} median {statistics.median(own):6.2f} ms; "
            f"over ours {statistics.median(extra):+.2f} ms (95% interval {low:+.2f} to {high:+.2f})"
        )


def _time_recalls(clients: dict[str, Client], *, rounds: int) -> dict[str, list[float]]:
    """Return the milliseconds that each server took for each round's query."""
    times: dict[str, list[float]] = {name: [] for name in clients}
    for _ in range(rounds):
        query = f"my {random.choice(SUBJECTS)} {random.choice(EVENTS)}, order {random.randrange(10**6)}"
        for name in random.sample(list(clients), len(clients)):
            began = time.perf_counter()
            clients[name].post("/v1/recall", {"query": query})
            times[name].append(1000 * (time.perf_counter() - began))
    return times


@contextmanager
def _stock_server(name: str, service: Service) -> Iterator[str]:
    """Run a stock server on the service's database, and yield its URL once it listens."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    path = os.pathsep.join([str(CHECKOUT), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, "-m", "benchmarks.gateway", "--serve", name, str(port)]
    with subprocess.Popen(command, env={**service.environment, "PYTHONPATH": path}) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise click.ClickException(f"{name} did not start.")
                time.sleep(0.1)
            yield f"http://{HOST}:{port}"
        finally:
            process.terminate()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _serve(name: str, port: int) -> None:
    with open_database(with_owner=False):
        if name == "a2wsgi":
            application = import_module("a2wsgi").WSGIMiddleware(wsgi_application(), workers=THREADS)
            import_module("uvicorn").run(application, host=HOST, port=port, log_level="error", lifespan="off")
        elif name == "waitress":
            import_module("waitress").serve(wsgi_application(), host=HOST, port=port, threads=THREADS)
        else:
            options = {
                "interface": "wsgi",
                "factory": True,
                "blocking_threads": THREADS,
                "log_enabled": False,
            }
            import_module("granian").Granian(
                "benchmarks.gateway:wsgi_application", HOST, port, **options
            ).serve()


def wsgi_application() -> Any:
    """Return Django's own WSGI application, prepared as `recalld web` prepares ours."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "memory_project.settings"
    application = get_wsgi_application()
    skip_check = import_module("memory_project.server.gateway").skip_needless_health_check
    request_started.connect(lambda **_: skip_check(), weak=False)
    import_module("memory_project.cli.commands.web").warm_up()
    gc.freeze()
    return application


if __name__ == "__main__":
    main()
