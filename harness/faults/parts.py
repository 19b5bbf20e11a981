"""Run a service for the fault suite, whose parts the suite kills by process id and starts again.

The suite does not use `recalld serve`, which waits up to half a minute to restart a part that keeps dying.
"""

import os
import random
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import psutil
import psycopg

from harness.service import RECALLD, Service, environment_for, postmaster
from memory_project.cli.database import OWNER_URL, SERVICE_URL
from memory_project.cli.listening import listen, local_address
from memory_project.cli.postgres.embedded import OWNER, SERVICE, EmbeddedServer, embedded_server

POOL_PROCESSES = 4  # Two run jobs, one runs the schedules, and one maintains large scopes.


class Victim(StrEnum):
    WEB = "the web process"
    WORKER = "the worker"
    POSTGRES = "Postgres"
    POOL_PROCESS = "one of the worker's processes"
    POSTGRES_PROCESS = "one of Postgres's processes"
    EVERYTHING = "everything"


@dataclass
class Part:
    """A `recalld` command, in a process group of its own."""

    arguments: list[str]
    environment: Mapping[str, str]
    log: Path
    descriptors: tuple[int, ...] = ()
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False)

    def ensure_running(self) -> None:
        if self._process and self._process.poll() is None:
            return
        self.kill()  # Kill whatever is left of the old process group.
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [*RECALLD, *self.arguments],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=self.descriptors,
                process_group=0,
            )

    def descendants(self) -> list[psutil.Process]:
        assert self._process
        return psutil.Process(self._process.pid).children(recursive=True)

    def kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None


@dataclass(frozen=True, kw_only=True)
class Parts:
    service: Service
    postgres: EmbeddedServer
    web: Part
    worker: Part

    def ensure_running(self) -> None:
        self.postgres.ensure_running()
        self.web.ensure_running()
        self.worker.ensure_running()

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self.postgres.url(OWNER), autocommit=True)

    def worker_is_up(self) -> bool:
        return len(self.worker.descendants()) >= POOL_PROCESSES

    def kill(self, victim: Victim, *, chance: random.Random) -> None:
        """Kill the victim with SIGKILL."""
        if victim in (Victim.POSTGRES, Victim.EVERYTHING):
            first = postmaster(self.postgres.folder)
            first.suspend()  # Otherwise it would go on forking, and tell its children of each other's deaths.
            for process in (*first.children(), first):
                _killed(process)
        if victim in (Victim.WEB, Victim.EVERYTHING):
            self.web.kill()
        if victim in (Victim.WORKER, Victim.EVERYTHING):
            self.worker.kill()
        while victim is Victim.POOL_PROCESS and not _killed(chance.choice(self.worker.descendants())):
            pass
        while victim is Victim.POSTGRES_PROCESS and not _killed(chance.choice(self._backends())):
            pass

    def _backends(self) -> list[psutil.Process]:
        return postmaster(self.postgres.folder).children()


def _killed(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        process.kill()
        return True
    return False


@contextmanager
def start_parts(folder: Path) -> Iterator[Parts]:
    """Start Postgres, a web process and a worker on a new database in `folder`."""
    data_dir, log = folder / "data", folder / "service.log"
    data_dir.mkdir(mode=0o700, parents=True)
    with ExitStack() as stack:
        postgres = stack.enter_context(embedded_server(data_dir))
        listener = stack.enter_context(listen(host="127.0.0.1", port=0))
        environment = {**environment_for(data_dir), "RECALLD_WORKERS": "2"}
        service = Service(url=f"http://{local_address(listener)}", environment=environment, log=log)
        service.command("migrate")

        as_service, descriptor = {**environment, SERVICE_URL: postgres.url(SERVICE)}, listener.fileno()
        web = Part(["web", "--fd", str(descriptor)], as_service, log, (descriptor,))
        worker = Part(["worker"], {**as_service, OWNER_URL: postgres.url(OWNER)}, log)
        stack.callback(web.kill)
        stack.callback(worker.kill)
        parts = Parts(service=service, postgres=postgres, web=web, worker=worker)
        parts.ensure_running()
        yield parts
