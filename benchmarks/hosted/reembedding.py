"""A re-embedding from 384 dimensions, with a writer and a reader at work and the worker killed once.

The reader asks for a note in its own words. The simulated models share no space, so only a comparison
within one embedder can put that note first at a similarity near 1.
"""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import click
import psutil

from benchmarks.hosted.notes import (
    SMALL,
    hosted_service,
    not_recalled_once,
    note,
    require,
    send,
    source,
    user_of,
)
from harness.service import Client, RequestFailed, Service

OLD = "openai/text-embedding-3-large?dimensions=384"
PAUSE = 0.1


def outcome_of_recalling(client: Client, number: int) -> str:
    try:
        answer = client.post("/v1/recall", {"query": note(number), "user_id": user_of(number)})
    except RequestFailed:
        return "failed"
    if answer["degraded"] or not answer["results"]:
        return "degraded or empty"
    best = answer["results"][0]
    return (
        f"right by {answer['embedder']}"
        if best["text"] == note(number) and best["similarity"] > 0.99
        else "wrong"
    )


def read(client: Client, stop: threading.Event, *, stored: int) -> Counter[str]:
    chance, outcomes = random.Random(0), Counter[str]()
    while not stop.wait(PAUSE):
        outcomes[outcome_of_recalling(client, chance.randrange(stored))] += 1
    return outcomes


def write(client: Client, stop: threading.Event, *, first: int) -> range:
    numbers = count(first)
    while not stop.wait(PAUSE):
        client.post("/v1/sources", source(next(numbers)))
    return range(first, next(numbers))


def kill_workers(service: Service) -> int:
    workers = []
    for process in service.processes():
        with suppress(psutil.NoSuchProcess):
            if process.cmdline()[-2:] == ["memory_project", "worker"]:
                workers.append(process)
    for worker in workers:
        worker.kill()
    return len(workers)


def move(service: Service, client: Client, *, target: str) -> None:
    job, killed = client.post("/v1/jobs", {"kind": "reembed", "embedder": target}), 0
    while job["status"] in ("queued", "running"):
        time.sleep(PAUSE)
        job = client.get(f"/v1/jobs/{job['id']}")
        if not killed and 0.3 < job["progress"] < 1:
            killed = kill_workers(service)
            click.echo(f"Killed the worker's {killed} processes at {job['progress']:.0%}.")
    require(
        job["status"] == "done" and killed > 0, f"The job ended as {job}, with {killed} processes killed."
    )


@click.command(help=__doc__)
@click.option("--chunks", default=20_000)
@click.option("--dimensions", default=1536, help="Of the new embedder.")
def main(chunks: int, dimensions: int) -> None:
    target = SMALL if dimensions == 1536 else f"{SMALL}?dimensions={dimensions}"
    stop = threading.Event()
    with hosted_service(OLD) as setup, ThreadPoolExecutor(2) as others:
        client = setup.client
        send(client, [source(number) for number in range(chunks)])
        client.wait_until_indexed()
        setup.provider.latency = 0.2
        reader = others.submit(read, client, stop, stored=chunks)
        writer = others.submit(write, client, stop, first=chunks)
        began = time.monotonic()
        try:
            move(setup.service, client, target=target)
            click.echo(f"Switched after {time.monotonic() - began:.0f} s.")
            time.sleep(3)
        finally:
            stop.set()
        recalls, written = reader.result(), writer.result()
        setup.provider.latency = 0
        stats = client.wait_until_indexed()
        missing = not_recalled_once(client, range(written.stop))
        afterwards = Counter(outcome_of_recalling(client, number) for number in written)
    click.echo(f"Recalls meanwhile: {dict(recalls)}")
    click.echo(f"The {len(written)} writes made meanwhile, afterwards: {dict(afterwards)}")
    click.echo(f"{stats['chunks']} chunks, {missing} not recalled exactly once.")
    require(set(recalls) == {f"right by {OLD}", f"right by {target}"}, "A recall went wrong.")
    require(set(afterwards) == {f"right by {target}"} and not missing, "A write is missing.")


if __name__ == "__main__":
    main()
