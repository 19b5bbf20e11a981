"""Take away what the service stands on, time its refusals, give it back, and see that it recovers unaided.

python -m benchmarks.limits.outages [--small-disk FOLDER] [--only PATTERN]

The full disk is tried only with --small-disk: an empty folder on a file system of its own, of 300 MB to
1 GB, which this fills. For one: mount -t tmpfs -o size=300m tmpfs FOLDER
"""

import re
import shutil
import signal
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import click
import psycopg

from benchmarks.limits.calls import MEGABYTE, Call, Outcome, post, send
from benchmarks.limits.inputs import recall
from benchmarks.limits.meter import running
from harness.service import Client, Service, postmaster, start_service
from memory_project.cli.postgres import locks
from memory_project.cli.postgres.embedded import OWNER, SERVICE, EmbeddedServer
from memory_project.cli.postgres.provisioning import Connection, connect

THREADS = 4
PROBES = 10
PATIENCE_SECONDS = 90
LARGEST_DISK = 1024 * MEGABYTE


@dataclass
class Trial:
    service: Service
    client: Client
    folder: Path
    acknowledged: list[str] = field(default_factory=list)

    def owner(self) -> Connection:
        return connect(EmbeddedServer(self.folder, self.folder / "postgres").url(OWNER))

    def write(self) -> Outcome:
        """It does not compress, and is not indexed, so that it takes room and little time."""
        name, filler = uuid.uuid4().hex, [uuid.uuid4().hex for _ in range(2000)]
        turn = {"role": "tool", "content": "Done.", "external_id": name, "filler": filler}
        outcome = send(self.client, post("/v1/turns", user_id="ana", turns=[turn]))
        if 200 <= outcome.status < 300:
            self.acknowledged.append(name)
        return outcome

    def kill_postgres(self) -> None:
        postmaster(self.folder).send_signal(signal.SIGQUIT)  # it ends at once, as in a crash
        _until(lambda: send(self.client, Call("/readyz")).status == 503)


Outage = Callable[[Trial], AbstractContextManager[None]]


@contextmanager
def postgres_down(trial: Trial) -> Iterator[None]:
    """Holding this lock keeps `serve` from starting it again."""
    with locks.locked(trial.folder / locks.CONTROL):
        trial.kill_postgres()
        yield


@contextmanager
def threads_taken(trial: Trial) -> Iterator[None]:
    """A lock on the receipts holds up one recall on each thread."""
    waiting = "SELECT FROM pg_locks WHERE NOT granted AND relation = 'recall_receipt'::regclass"
    with ThreadPoolExecutor(THREADS) as pool, trial.owner() as owner:
        with owner.transaction():
            owner.execute("LOCK TABLE recall_receipt IN EXCLUSIVE MODE")
            stuck = [pool.submit(send, trial.client, recall()) for _ in range(THREADS)]
            _until(lambda: owner.execute(waiting).rowcount >= THREADS)
            yield
        assert all(each.result().status == 200 for each in stuck), "a recall that had a thread failed"


@contextmanager
def connections_taken(trial: Trial) -> Iterator[None]:
    """The service's are ended, and others take all of max_connections."""
    ending = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = %s"
    with ExitStack() as held:
        owner = held.enter_context(trial.owner())
        for _ in range(2):
            owner.execute(ending, [SERVICE])
            with suppress(psycopg.OperationalError):
                while True:
                    held.enter_context(trial.owner())
        yield


@contextmanager
def disk_full(trial: Trial) -> Iterator[None]:
    """A file takes all the room, and writes then use up what Postgres had set aside."""
    with tempfile.TemporaryFile(dir=trial.folder, buffering=0) as ballast:
        with suppress(OSError):
            while True:
                ballast.write(bytes(MEGABYTE))
        _until(lambda: trial.write().status >= 500)
        yield


@contextmanager
def crash_on_a_full_disk(trial: Trial) -> Iterator[None]:
    """Postgres cannot start again until there is room. It frees a little as it ends, which is taken too."""
    with ExitStack() as full:
        with locks.locked(trial.folder / locks.CONTROL):
            trial.kill_postgres()
            _until(lambda: not locks.has_processes(trial.folder))
            (trial.folder / "postgres" / "postmaster.pid").unlink(missing_ok=True)
            full.enter_context(disk_full(trial))
        _until(lambda: trial.service.log is not None and "did not start" in trial.service.log.read_text())
        yield


@click.command(help=__doc__)
@click.option("--small-disk", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", default="", help="Only the outages whose names match this pattern.")
def main(small_disk: Path | None, only: str) -> None:
    if small_disk and (shutil.disk_usage(small_disk).total > LARGEST_DISK or any(small_disk.iterdir())):
        raise click.BadParameter("Give an empty folder on a file system of at most 1 GB.")
    outages: list[Outage] = [postgres_down, threads_taken, connections_taken]
    outages += [disk_full, crash_on_a_full_disk] if small_disk else []
    outages = [outage for outage in outages if re.search(only, outage.__name__)]
    with (
        tempfile.TemporaryDirectory(dir=small_disk) as folder,
        start_service(data_dir=Path(folder), env={"RECALLD_WEB_THREADS": str(THREADS)}) as service,
    ):
        trial = Trial(service, service.new_tenant(), Path(folder))
        trial.client.post("/v1/sources", {"text": "Refunds are paid within 14 days."})
        web = running(service, "web")
        passed = all([_survives(trial, outage) for outage in outages])  # noqa: C419 - each one is run
        trial.client.post("/v1/sources", {"text": "The worker still takes jobs.", "wait": False})
        trial.client.wait_until_indexed(timeout=PATIENCE_SECONDS)
        find = "/v1/sources?user_id=ana&external_id="
        lost = [name for name in trial.acknowledged if not trial.client.get(find + name)["results"]]
        same, verified = running(service, "web") == web, trial.client.post("/v1/ledger/verify", {})["ok"]
    click.echo(f"Lost {len(lost)} of {len(trial.acknowledged)}. Same process: {same}. Ledger: {verified}.")
    raise SystemExit(not (passed and same and verified and not lost))


def _survives(trial: Trial, outage: Outage) -> bool:
    for _ in range(PROBES):
        trial.write()
    with outage(trial):
        refusals = [trial.write() for _ in range(PROBES)]
        others = {"recall": recall(), "readyz": Call("/readyz"), "healthz": Call("/healthz")}
        statuses = {name: send(trial.client, call).status for name, call in others.items()}
    ended = time.perf_counter()
    _until(lambda: trial.write().status < 300 and send(trial.client, recall()).status == 200)
    recovery, seconds = time.perf_counter() - ended, [each.seconds for each in refusals]
    told = [each for each in refusals if each.status == 503 and each.retry_after]
    codes = ", ".join(sorted({each.json["code"] for each in told}))
    click.echo(
        f"{outage.__name__:21} {len(told)} of {PROBES} writes got 503 ({codes})"
        f" in {statistics.median(seconds) * 1000:.0f} ms, at worst {max(seconds) * 1000:.0f}; {statuses};"
        f" served again after {recovery:.1f} s"
    )
    return len(told) == PROBES and statuses["healthz"] == 200 and {*statuses.values()} <= {200, 503}


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise click.ClickException("What was waited for never happened.")
        time.sleep(0.05)


main()
