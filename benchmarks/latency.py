"""How fast and how heavy the running service is: `python -m benchmarks.latency`.

The text is made of seeded random sentences, so the figures say nothing about the quality of recall.
"""

import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import psutil

from benchmarks.service import Client, Service, start_service, url_option

WHO = ["The customer", "Our supplier", "The landlord", "A courier", "The auditor", "Support", "The bank"]
DID = ["disputed", "approved", "postponed", "asked about", "cancelled", "renewed", "lost", "signed"]
WHAT = ["the invoice", "a refund", "the lease", "a delivery", "the warranty", "an upgrade", "the deposit"]
WHY = ["after the audit", "before the holidays", "because of a typo", "by telephone", "without notice"]
BATCH = 50


def sentence(chance: random.Random) -> str:
    who, did, what, why = (chance.choice(words) for words in (WHO, DID, WHAT, WHY))
    return f"{who} {did} {what} for order {chance.randrange(100_000)} {why}."


def paragraphs(chance: random.Random, count: int) -> str:
    return "\n\n".join(" ".join(sentence(chance) for _ in range(5)) for _ in range(count))


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def percentiles(timings: Sequence[float]) -> str:
    cuts = statistics.quantiles(timings, n=100, method="inclusive")
    return f"median {cuts[49] * 1000:.1f} ms, p95 {cuts[94] * 1000:.1f} ms"


def report(what: str, figure: str) -> None:
    click.echo(f"{what:<38}{figure}")


def measure_ingest(client: Client, *, what: str, texts: Sequence[str]) -> None:
    chunks_before = client.get("/v1/stats")["chunks"]
    began = time.perf_counter()
    for start in range(0, len(texts), BATCH):
        client.post(
            "/v1/sources/batch", {"sources": [{"text": text} for text in texts[start : start + BATCH]]}
        )
    stats = client.wait_until_indexed()
    elapsed = time.perf_counter() - began
    if stats["failed"]:
        raise click.ClickException(f"{stats['failed']} writes failed.")
    chunks, characters = stats["chunks"] - chunks_before, sum(map(len, texts))
    report(
        f"Ingest, {len(texts)} {what}",
        f"{chunks / elapsed:.0f} chunks/s, {characters / elapsed / 1000:.0f} kB/s",
    )


def measure_recall(client: Client, chance: random.Random, *, requests: int, clients: int) -> None:
    def recall(query: str) -> None:
        if not client.post("/v1/recall", {"query": query})["results"]:
            raise click.ClickException("A recall found nothing, so its time would flatter the figure.")

    recalls = [partial(recall, sentence(chance)) for _ in range(requests)]
    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        timings = list(pool.map(seconds, recalls))
    rate = requests / (time.perf_counter() - began)
    chunks = client.get("/v1/stats")["chunks"]
    report(f"Recall, {chunks} chunks, {clients} at once", f"{percentiles(timings)}, {rate:.0f}/s")


def measure_turns(client: Client, chance: random.Random, *, requests: int) -> None:
    bodies = [
        {"user_id": "u1", "turns": [{"role": "user", "content": sentence(chance)}]} for _ in range(requests)
    ]
    report(
        "Write one turn", percentiles([seconds(partial(client.post, "/v1/turns", body)) for body in bodies])
    )


def measure_traffic(service: Service, *, notes: int, documents: int, requests: int) -> None:
    client, chance = service.new_tenant(), random.Random(0)
    measure_ingest(client, what="notes", texts=[paragraphs(chance, 1) for _ in range(notes)])
    measure_ingest(client, what="long documents", texts=[paragraphs(chance, 50) for _ in range(documents)])
    for clients in (1, 4):
        measure_recall(client, chance, requests=requests, clients=clients)
    measure_turns(client, chance, requests=requests)


def measure_memory(service: Service, *, what: str) -> None:
    """Proportional set size counts a shared page once. It is to be had on Linux only."""
    if psutil.LINUX:
        time.sleep(5)
        processes = service.processes()
        megabytes = sum(process.memory_full_info().pss for process in processes) / 1e6
        report(what, f"{megabytes:.0f} MB in {len(processes)} processes")


@click.command(help=__doc__, context_settings={"show_default": True})
@url_option
@click.option("--notes", default=1000, type=click.IntRange(1), help="Sources of one paragraph.")
@click.option("--documents", default=20, type=click.IntRange(1), help="Sources of fifty paragraphs.")
@click.option("--requests", default=300, type=click.IntRange(2), help="For each latency figure.")
def main(url: str | None, notes: int, documents: int, requests: int) -> None:
    with tempfile.TemporaryDirectory(prefix="recalld-") as data_dir:
        with start_service(url=url, data_dir=Path(data_dir)) as service:
            measure_traffic(service, notes=notes, documents=documents, requests=requests)
            if url:
                return
            measure_memory(service, what="Memory, idle after that work")
        began = time.perf_counter()
        with start_service(data_dir=Path(data_dir)) as service:
            report("Second start, until ready", f"{time.perf_counter() - began:.1f} s")
            measure_memory(service, what="Memory, idle after a start")


if __name__ == "__main__":
    main()
