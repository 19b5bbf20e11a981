"""Kill the web process, the worker and Postgres at random under load, then check what was acknowledged."""

import json
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
import httpx

from harness.faults.caller import TIMEOUT_SECONDS, Caller
from harness.faults.checks import CHECKS, Evidence
from harness.faults.driver import Driver
from harness.faults.killing import Killer
from harness.faults.parts import Parts, start_parts
from harness.faults.record import Record

FAULTS_SHOWN = 10


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--kills", default=200, type=click.IntRange(1))
@click.option("--operations", default=20_000, type=click.IntRange(1))
@click.option("--drivers", default=4, type=click.IntRange(1, 99), help="Clients that send at once.")
@click.option("--give-up", default=0.3, help="The share of new writes that are not sent again if they fail.")
@click.option("--seed", default=1, help="It fixes what is drawn, though not the instants.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder for the database and the logs.")
def main(kills: int, operations: int, drivers: int, give_up: float, seed: int, keep: Path | None) -> None:
    # SIGTERM must unwind the stack, so that the service ends with this process.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="recalld-")))
        parts = stack.enter_context(start_parts(folder.absolute()))
        tenant = json.loads(parts.service.command("tenant", "create", "faults", "--json"))
        headers = {"Authorization": f"Bearer {tenant['api_key']}"}
        client = stack.enter_context(
            httpx.Client(
                base_url=parts.service.url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
            )
        )
        team = [Driver(Caller(client), number=n, seed=seed, give_up=give_up) for n in range(drivers)]
        record = _run(parts, team, kills=kills, operations=operations, seed=seed)
        evidence = Evidence(
            record=record,
            database=stack.enter_context(parts.connect()),
            tenant_id=tenant["tenant_id"],
            caller=Caller(client),
            log="".join(log.read_text(errors="replace") for log in (parts.web.log, parts.postgres.log)),
        )
        if not _passes(evidence):
            raise click.ClickException("The service broke a promise. --keep saves its database and logs.")


def _run(parts: Parts, team: Sequence[Driver], *, kills: int, operations: int, seed: int) -> Record:
    killer = Killer(
        parts=parts,
        chance=random.Random(seed),
        operations=lambda: sum(driver.record.operations.total() for driver in team),
    )
    began = time.monotonic()
    with _driving(team):
        killer.run(kills=kills, operations=operations)
    ended = time.monotonic()
    killer.wait_for_jobs()
    record = Record.merged(driver.record for driver in team)
    _tell("Kills", killer.kills)
    _tell("Operations", record.operations)
    _tell("Requests that failed at first", sum((driver.caller.setbacks for driver in team), Counter()))
    click.echo(
        f"Writes left in doubt: {len(record.in_doubt)}. Jobs seen cut short: {len(killer.cut_short)}.\n"
        f"It took {ended - began:.0f} s, and the jobs {time.monotonic() - ended:.0f} s more."
    )
    return record


@contextmanager
def _driving(team: Sequence[Driver]) -> Iterator[None]:
    over = threading.Event()

    def drive(driver: Driver) -> None:
        while not over.is_set():
            driver.step()

    with ThreadPoolExecutor(len(team)) as threads:
        running = threads.map(drive, team)
        try:
            yield
        finally:
            over.set()
            list(running)  # This raises any error that a driver raised.


def _passes(evidence: Evidence) -> bool:
    passed = True
    for check in CHECKS:
        faults = list(check(evidence))
        click.echo(f"{check.__name__:9} {len(faults)} faults")
        for fault in faults[:FAULTS_SHOWN]:
            click.echo(f"    {fault}")
        passed &= not faults
    return passed


def _tell(title: str, counts: Mapping[Any, int]) -> None:
    each = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))
    click.echo(f"{title}: {sum(counts.values()):,} ({each})")


if __name__ == "__main__":
    main()
