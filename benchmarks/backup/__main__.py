"""Back up a busy service, restore elsewhere, and compare every table: `python -m benchmarks.backup`."""

import importlib
import os
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import click

from benchmarks.hosted.notes import note, send, source
from harness.fingerprints import Fingerprints, fingerprints
from harness.service import Client, Service, environment_for, start_service
from memory_project.cli import bootstrap
from memory_project.cli.postgres.embedded import OWNER, embedded_server

CLIENTS = 3


@click.command(help=__doc__)
@click.option("--notes", default=2_000, help="Stored before the load begins.")
@click.option("--backups", default=3)
def main(notes: int, backups: int) -> None:
    with tempfile.TemporaryDirectory(prefix="recalld-") as scratch:
        original = Path(scratch, "original")
        with start_service(data_dir=original) as service:
            client = service.new_tenant()
            send(client, [source(number) for number in range(notes)])
            client.wait_until_indexed()
            os.environ.update(environment_for(original))
            with bootstrap.django_on_database(with_owner=True), _load(client) as answered:
                taken = [_back_up(Path(scratch, f"{number}.backup"), answered) for number in range(backups)]
        for path, expected in taken:
            _restore(path, expected, tenant=client.tenant)


@contextmanager
def _load(client: Client) -> Iterator[list[int]]:
    """Gives a list that grows by one with each request that is answered. A failed one ends the benchmark."""
    answered: list[int] = []
    numbers, enough = count(), threading.Event()

    def work() -> None:
        while not enough.is_set():
            number = next(numbers)
            user = {"user_id": f"visitor-{number}"}
            client.post("/v1/turns", {"turns": [{"role": "user", "content": note(number)}], **user})
            found = client.post("/v1/recall", {"query": note(number), **user})
            client.post("/v1/feedback", {"recall_id": found["recall_id"], "signal": "helpful"})
            client.post(
                "/v1/sources", {"text": note(-number), "external_id": f"page-{number % 20}", "wait": False}
            )
            answered.extend([number] * 4)
            if number % 5 == 0:
                client.post("/v1/erasures", user)
                answered.append(number)

    with ThreadPoolExecutor(CLIENTS) as pool:
        workers = [pool.submit(work) for _ in range(CLIENTS)]
        try:
            yield answered
        finally:
            enough.set()
    for worker in workers:
        worker.result()


def _back_up(path: Path, answered: list[int]) -> tuple[Path, Fingerprints]:
    before = len(answered)
    expected = importlib.import_module("benchmarks.backup.snapshots").back_up(path)  # it names models
    click.echo(f"{path.name}: {path.stat().st_size:,} bytes; requests meanwhile: {len(answered) - before}")
    return path, expected


def _restore(path: Path, expected: Fingerprints, *, tenant: str) -> None:
    (folder := path.with_suffix("")).mkdir()
    elsewhere = Service(url="", environment=environment_for(folder))
    with embedded_server(folder) as server:
        elsewhere.command("restore", str(path))
        found = fingerprints(server.url(OWNER))
        if unlike := [table for table in expected | found if expected.get(table) != found.get(table)]:
            raise click.ClickException(f"{path.name} differs from its snapshot in {', '.join(unlike)}.")
        elsewhere.command("verify", "--tenant", tenant)
    rows = sum(rows for rows, _ in found.values())
    click.echo(f"{path.name}: all {len(found)} tables match, with {rows:,} rows, and the ledger verifies")


if __name__ == "__main__":
    main()
