"""Writes while the provider fails at random: 429, 500, a reply cut short, or one that takes 25 seconds."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import click

from benchmarks.hosted.notes import hosted_service, not_recalled_once, require, source
from harness.service import Client

WRITERS = 8


def wait_until_not_degraded(client: Client) -> None:
    while client.post("/v1/recall", {"query": "any"})["degraded"]:
        time.sleep(0.5)


@click.command(help=__doc__)
@click.option("--writes", default=5000)
@click.option("--rate", default=0.3, help="The share of replies that fail.")
def main(writes: int, rate: float) -> None:
    with hosted_service() as setup, ThreadPoolExecutor(WRITERS) as writers:
        provider, client = setup.provider, setup.client
        provider.fault_rate = rate
        answers = Counter(
            writers.map(lambda n: client.post("/v1/sources", source(n))["status"], range(writes))
        )
        written = time.monotonic()
        stats = client.wait_until_indexed()
        click.echo(
            f"Writes answered {dict(answers)}; the rest caught up {time.monotonic() - written:.0f} s later."
        )
        click.echo(f"Faults among {len(provider.requests)} requests: {dict(provider.faults)}")

        provider.fault_rate = 0
        wait_until_not_degraded(client)
        wrong = not_recalled_once(client, range(writes))
        click.echo(f"{stats['chunks']} chunks, {stats['failed']} failed, {wrong} not recalled exactly once.")
        require((stats["chunks"], stats["failed"], wrong) == (writes, 0, 0), "A write was lost or doubled.")


if __name__ == "__main__":
    main()
