"""Files in and memories out: `python -m benchmarks.files ingest|move|scale`, on seeded random text."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from benchmarks.prose import paragraphs, sentence
from benchmarks.speed.timing import report
from harness.service import RECALLD, Client, environment_for, postmaster, start_service
from memory_project.cli.database import open_database

SEED_CHUNKS = 1_000
# Each copy gets ids of its own, and keeps the text and the vector.
COPIED = {
    "source": ("id", "external_id"),
    "version": ("id", "source_id"),
    "passage": ("id", "source_id"),
    "chunk": ("id", "version_id", "passage_id"),
    "vector": ("passage_id",),
}


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    cpu_seconds: float
    """The command's and Postgres's."""
    megabytes: float
    """The peak resident size of the command. Postgres is not counted."""


def run(*arguments: object) -> Finished:
    database_before, began = _database_cpu_seconds(), time.perf_counter()
    with subprocess.Popen([*RECALLD, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"recalld {arguments[0]} failed.")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    seconds = time.perf_counter() - began
    cpu_seconds = usage.ru_utime + usage.ru_stime + _database_cpu_seconds() - database_before
    return Finished(output, seconds, cpu_seconds, kilobytes / 1000)


def _database_cpu_seconds() -> float:
    """A connection's process is counted once it has ended."""
    time.sleep(0.2)
    spent = postmaster(Path(os.environ["RECALLD_DATA_DIR"])).cpu_times()
    return spent.children_user + spent.children_system


@contextmanager
def installation() -> Iterator[Path]:
    """A database that stays up between commands, with no worker to compete with them."""
    with tempfile.TemporaryDirectory(prefix="recalld-") as scratch, tempfile.TemporaryDirectory() as files:
        os.environ.update(environment_for(Path(scratch)))
        with open_database():
            run("migrate")
            yield Path(files)


main = click.Group(help=__doc__, context_settings={"show_default": True})


@main.command()
@click.option("--files", default=1000)
def ingest(files: int) -> None:
    """Ingest a folder twice."""
    chance = random.Random(0)
    with installation() as folder:
        run("tenant", "create", "files")
        for number in range(files):
            (folder / f"{number}.md").write_text(f"# Note {number}\n\n{sentence(chance)}\n")
        for what in ("First ingest", "Second ingest"):
            done = run("ingest", folder, "--prune")
            vectors = run("dbshell", "-c", "COPY (SELECT count(*) FROM recall_vector) TO STDOUT").output
            report(what, f"{done.seconds:.1f} s, {vectors.strip()} vectors stored; {done.output.strip()}")


@main.command()
@click.option("--queries", default=100)
def move(queries: int) -> None:
    """Export a memory that has history and learning, import it elsewhere, and ask both the same."""
    chance = random.Random(0)
    asked = [sentence(chance) for _ in range(queries)]
    with tempfile.TemporaryDirectory() as folder:
        export = str(Path(folder, "memory.zip"))
        with start_service() as here:
            client = here.new_tenant()
            moments = [None, _live_a_while(client, chance, asked)]
            here.command("export", export, "--tenant", client.tenant)
            expected = [_answers(client, asked, as_of=moment) for moment in moments]
        with start_service() as there:
            created = json.loads(there.command("import", export, "--tenant", "moved", "--json"))
            client = Client(there.url, api_key=created["api_key"])
            report("Importing again", there.command("import", export, "--tenant", "moved").strip())
            for what, moment, before in zip(("now", "as of before"), moments, expected, strict=True):
                report(f"Same results, {what}", _compared(before, _answers(client, asked, as_of=moment)))
            report("Ledger", json.dumps(client.post("/v1/ledger/verify", {})))


def _compared(before: list[Any], after: list[Any]) -> str:
    """Postgres adds a score's terms in the order of its plan, so the last digits may differ."""
    same, drift = 0, 0.0
    for here, there in zip(before, after, strict=True):
        for one, other in zip(here, there, strict=False):
            drift = max(drift, abs(one.pop("score") - other.pop("score")))
        same += bool(here) and here == there
    return f"{same} of {len(before)} queries, in the same order; scores within {drift:.0e}"


def _live_a_while(client: Client, chance: random.Random, asked: list[str]) -> str:
    """Gives the time before a third of the sources were rewritten."""
    for count in (150, 50):
        before = datetime.now(UTC).isoformat()
        sources = [{"external_id": number, "text": paragraphs(chance, 1)} for number in range(count)]
        client.post("/v1/sources/batch", {"sources": sources})
    for number, query in enumerate(asked[::2]):
        answer = client.post("/v1/recall", {"query": query, "user_id": number})
        signal = {"signal": "helpful", "chunk_ids": [answer["results"][0]["chunk_id"]]}
        client.post("/v1/feedback", {"recall_id": answer["recall_id"], **signal})
    job = client.post("/v1/jobs", {"kind": "scoring"})
    while client.get(f"/v1/jobs/{job['id']}")["status"] in ("queued", "running"):
        time.sleep(0.2)
    # These thumbs only repeat the ranking, so the run may well have been held back for not helping.
    client.post(f"/v1/runs/{client.get('/v1/runs')['results'][0]['id']}/activate", {})
    report("Scoring runs in force", str(sum(each["in_force"] for each in client.get("/v1/runs")["results"])))
    return before


def _answers(client: Client, asked: list[str], *, as_of: str | None) -> list[Any]:
    fields = {"as_of": as_of} if as_of else {"learn": False}
    return [client.post("/v1/recall", {"query": query, **fields})["results"] for query in asked]


@main.command()
@click.option("--chunks", "sizes", multiple=True, type=int, default=(10_000, 100_000))
@click.option("--sentences", default=1, help="In a chunk. About 30 fill one.")
def scale(sizes: tuple[int, ...], sentences: int) -> None:
    """Export and import at each size. 1,000 chunks are embedded, and SQL copies them for the rest."""
    chance = random.Random(0)
    with installation() as folder:
        run("tenant", "create", "large")
        idle = run("export", folder / "empty.zip")
        (folder / "empty.zip").unlink()
        report("Starting a command", f"{idle.seconds:.1f} s, left out of the ratios")
        for number in range(SEED_CHUNKS // 10):
            texts = (" ".join(sentence(chance) for _ in range(sentences)) for _ in range(10))
            (folder / f"{number}.md").write_text("".join(f"# Part\n{text}\n" for text in texts))
        run("ingest", folder)
        copies, smallest = 1, dict[str, Finished]()
        for size in sorted(sizes):
            _copy_seed(range(copies, copies := size // SEED_CHUNKS))
            for action, tenant in (("export", "large"), ("import", f"copy-{size}")):
                done = run(action, folder / "memory.zip", "--tenant", tenant, "--json")
                base = smallest.setdefault(action, done)
                wall = (done.seconds - idle.seconds) / (base.seconds - idle.seconds)
                work = (done.cpu_seconds - idle.cpu_seconds) / (base.cpu_seconds - idle.cpu_seconds)
                report(
                    f"{action}, {json.loads(done.output)['rows']['chunks']:,} chunks",
                    f"{done.seconds:.1f} s ({wall:.1f}x), {done.cpu_seconds:.1f} s of CPU ({work:.1f}x), "
                    f"{done.megabytes:.0f} MB",
                )
            report("File", f"{(folder / 'memory.zip').stat().st_size / 1e6:.0f} MB")


def _copy_seed(numbers: range) -> None:
    statements = []
    for table, columns in COPIED.items():
        renamed = ", ".join(f"'{name}', 'f' || lpad(to_hex(n), 7, '0') || {_tail(name)}" for name in columns)
        statements.append(f"""
            INSERT INTO recall_{table}
            SELECT copy.* FROM generate_series({numbers.start}, {numbers.stop - 1}) n, recall_{table} seed,
                jsonb_populate_record(seed, jsonb_build_object({renamed})) copy
            WHERE seed.tenant_id = (SELECT id FROM tenants_tenant WHERE name = 'large')
                AND seed.{columns[0]}::text NOT LIKE 'f%';
            ANALYZE recall_{table}
        """)
    run("dbshell", "-c", ";".join(statements))
    run("dbshell", "-c", "CHECKPOINT")


def _tail(column: str) -> str:
    return "seed.external_id" if column == "external_id" else f"substr(seed.{column}::text, 9)"


if __name__ == "__main__":
    main()
