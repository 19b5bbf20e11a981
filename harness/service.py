"""A running service to measure or test, driven as its users drive it: by the command line and over HTTP.

with start_service() as service:
    client = service.new_tenant()
    client.post("/v1/sources", {"text": "Invoices are due in 30 days."})
    client.post("/v1/recall", {"query": "when must I pay?"})
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
import psutil

CHECKOUT = Path(__file__).resolve().parent.parent
RECALLD = (sys.executable, "-m", "memory_project")
START_SECONDS = 600  # A first start downloads Postgres and the model.
IDLE_SECONDS = 60  # The server closes a connection that is idle for much longer than this.

url_option = click.option(
    "--url", help="Use this running service, whose RECALLD_DATA_DIR or DATABASE_URL is in the environment."
)


class RequestFailed(Exception):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"HTTP {status}: {body}")
        self.status = status


class Client:
    """A JSON client for one API key, which keeps one connection open for each thread."""

    def __init__(self, url: str, *, api_key: str, tenant: str = "") -> None:
        self.url, self.api_key, self.tenant = url, api_key, tenant
        self._thread = threading.local()

    def get(self, path: str) -> Any:
        return self.request("GET", path)

    def post(self, path: str, body: object) -> Any:
        return self.request("POST", path, body)

    def request(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.api_key}", "Content-Type": "application/json"}
        connection = self._connection()
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            response = connection.getresponse()
            answer = response.read()
        except BaseException:
            connection.close()
            raise
        finally:
            self._thread.used_at = time.monotonic()
        if response.status >= 400:
            raise RequestFailed(response.status, answer.decode(errors="replace"))
        return json.loads(answer) if answer else None

    def wait_until_indexed(self, *, timeout: float = 3600) -> dict[str, Any]:
        """Return the tenant's stats once no write is pending."""
        deadline = time.monotonic() + timeout
        while (stats := dict(self.get("/v1/stats")))["pending"]:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{stats['pending']} writes are still pending after {timeout} seconds.")
            time.sleep(0.2)
        return stats

    def _connection(self) -> HTTPConnection:
        if not hasattr(self._thread, "connection"):
            address = urlsplit(self.url)
            kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
            self._thread.connection = kind(address.netloc, timeout=600)
        elif time.monotonic() - self._thread.used_at > IDLE_SECONDS:
            self._thread.connection.close()  # The connection reopens itself on the next request.
        connection: HTTPConnection = self._thread.connection
        return connection


@dataclass(frozen=True)
class Service:
    url: str
    environment: Mapping[str, str]
    process: subprocess.Popen[bytes] | None = None  # This is None when someone else started the service.
    log: Path | None = None

    def command(self, *arguments: str) -> str:
        """Run `recalld ARGUMENTS` on this service's database, and return what it printed."""
        result = subprocess.run([*RECALLD, *arguments], env=self.environment, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"recalld {' '.join(arguments)} failed:\n{result.stderr}")
        return result.stdout

    def new_tenant(self, name: str = "") -> Client:
        name = name or f"benchmark-{uuid.uuid4().hex[:12]}"
        created = json.loads(self.command("tenant", "create", name, "--json"))
        return Client(self.url, api_key=created["api_key"], tenant=name)

    def processes(self) -> list[psutil.Process]:
        """Return every process of a service that was started here, including Postgres's."""
        assert self.process, "someone else started this service"
        roots = [psutil.Process(self.process.pid), postmaster(Path(self.environment["RECALLD_DATA_DIR"]))]
        return [member for root in roots for member in (root, *root.children(recursive=True))]


def postmaster(data_dir: Path) -> psutil.Process:
    """Return the main process of the embedded Postgres."""
    return psutil.Process(int((data_dir / "postgres" / "postmaster.pid").read_text().split()[0]))


def environment_for(data_dir: Path) -> dict[str, str]:
    """Return an environment that runs this checkout on the embedded database in `data_dir`."""
    return {
        **os.environ,
        "PYTHONPATH": str(CHECKOUT),
        "RECALLD_DATA_DIR": str(data_dir),
        "DATABASE_URL": "",
        "RECALLD_OWNER_DATABASE_URL": "",
    }


@contextmanager
def start_service(
    *,
    url: str | None = None,
    data_dir: Path | None = None,
    env: Mapping[str, str] | None = None,
    port: int = 0,
) -> Iterator[Service]:
    """Run `recalld serve` on `port` or a free one, with settings `env`, on `data_dir` or a temporary folder.

    Given `url`, start nothing and use the service there.
    """
    if url:
        yield Service(url=url.rstrip("/"), environment={**os.environ, "PYTHONPATH": str(CHECKOUT)})
        return
    with tempfile.TemporaryDirectory(prefix="recalld-") as scratch:
        environment = {**environment_for(data_dir or Path(scratch, "data")), **(env or {})}
        log = Path(scratch, "serve.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*RECALLD, "serve", "--port", str(port)], env=environment, stdout=output, stderr=output
            )
        try:
            yield Service(url=_announced_url(process, log), environment=environment, process=process, log=log)
        finally:
            process.terminate()
            process.wait()


def start_checkout(
    checkout: Path, *, data_dir: Path | None = None, env: Mapping[str, str] | None = None
) -> AbstractContextManager[Service]:
    """Run the service of another checkout, with this one's libraries."""
    # Without a safe path, Python would import from the working directory first.
    return start_service(
        data_dir=data_dir, env={**(env or {}), "PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"}
    )


@contextmanager
def both_checkouts(before: Path) -> Iterator[tuple[Service, Service]]:
    """Run the service of the checkout `before`, and then this one's, each on an empty database."""
    with start_checkout(before) as old, start_service() as new:
        yield old, new


def _announced_url(process: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + START_SECONDS
    while not (ready := re.search(r"ready at (http://\S+) ", log.read_text(errors="replace"))):
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"recalld serve did not start:\n{log.read_text(errors='replace')}")
        time.sleep(0.05)
    return ready[1]
