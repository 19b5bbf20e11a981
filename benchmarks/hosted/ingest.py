"""Bulk ingest at 200 ms a request, against one request a chunk; and small writes sent during the backlog."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import click

from benchmarks.hosted.notes import hosted_service, note, require, send
from benchmarks.prose import paragraphs
from harness.service import Client

LATENCY = 0.2


def seconds_until_ready(client: Client, text: str, *, wait: bool) -> float:
    began = time.perf_counter()
    written = client.post("/v1/sources", {"text": text, "wait": wait})
    while written["status"] == "pending":
        time.sleep(0.05)
        written = client.get(f"/v1/sources/{written['id']}")
    return time.perf_counter() - began


def measure(client: Client, what: str, texts: list[str], *, at_once: int) -> None:
    before, began = client.get("/v1/stats")["chunks"], time.perf_counter()

    def ingest() -> tuple[int, float]:
        send(client, [{"text": text} for text in texts], at_once=at_once)
        stats = client.wait_until_indexed()
        require(not stats["failed"], "A write failed.")
        return stats["chunks"], time.perf_counter() - began

    small: dict[bool, list[float]] = {True: [], False: []}
    with ThreadPoolExecutor(1) as background:
        bulk = background.submit(ingest)
        for number in count():
            time.sleep(0.5)
            if bulk.done():
                break
            wait = bool(number % 2)
            small[wait].append(seconds_until_ready(client, f"{what} {number}", wait=wait))
    chunks, seconds = bulk.result()
    chunks -= before + number
    click.echo(f"{what}: {chunks} chunks in {seconds:.1f} s, {chunks * LATENCY / seconds:.0f} times as fast")
    for wait, timings in small.items():
        click.echo(
            f"  slowest of {len(timings)} small writes with wait={wait}: {max(timings, default=0):.2f} s"
        )


@click.command(help=__doc__)
@click.option("--notes", default=8000, help="Of one sentence each.")
@click.option("--documents", default=300, help="Of about ten full chunks each.")
def main(notes: int, documents: int) -> None:
    chance = random.Random(0)
    short, long = [note(n) for n in range(notes)], [paragraphs(chance, 60) for _ in range(documents)]
    with hosted_service() as setup:
        send(setup.client, [{"text": f"Warm-up {n}"} for n in range(200)], at_once=100)
        setup.client.post("/v1/sources", {"text": "So that every process has loaded the SDK."})
        setup.client.wait_until_indexed()
        setup.provider.latency = LATENCY
        measure(setup.client, "Notes", short, at_once=1000)
        measure(setup.client, "Documents", long, at_once=50)


if __name__ == "__main__":
    main()
