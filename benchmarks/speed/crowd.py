"""Clients that ask again as soon as they are answered, with and without a bulk ingest into their tenant."""

import random
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click

from benchmarks.quality.asking import as_sent
from benchmarks.quality.datasets import locomo
from benchmarks.quality.suites import Question
from benchmarks.speed.loading import load, send
from benchmarks.speed.timing import Line, Spread, report
from harness.service import Client, both_checkouts

CONVERSATIONS, ROUNDS = 3, 3


def against(before: Path, *, data: Path, clients: int, seconds: float) -> None:
    """Compare two checkouts, which take turns in three rounds. Then ask this one during a bulk ingest."""
    suite = locomo(data)
    users = sorted({turn.user for turn in suite.turns})[:CONVERSATIONS]
    crowd = partial(_crowd, questions=[question for question in suite.questions if question.user in users])
    with both_checkouts(before) as services, ThreadPoolExecutor(1) as sender:
        old, new = tenants = [service.new_tenant() for service in services]
        for service, tenant in zip(services, tenants, strict=True):
            load(tenant, [as_sent(turn) for turn in suite.turns if turn.user in users])
            service.command("dbshell", "-c", "ANALYZE")  # Otherwise autovacuum would change the plans midway.
            crowd("warming up", tenant, clients=clients, seconds=seconds / 2)
        ratios = [
            crowd("after", new, clients=clients, seconds=seconds)
            / crowd("before", old, clients=clients, seconds=seconds)
            for _ in range(ROUNDS)
        ]
        report("  times as many, in the middle round", f"{statistics.median(ratios):.2f}")

        bulk = [{**as_sent(turn), "user_id": f"bulk-{turn.user}"} for turn in suite.turns]
        indexed, sending = new.get("/v1/stats")["chunks"], sender.submit(send, new, bulk)
        for what, count, span in (("bulk arriving", clients, seconds), ("a backlog", 1, seconds / 4)):
            crowd(what, new, clients=count, seconds=span)
            stats = new.get("/v1/stats")
            report("  indexed meanwhile", f"{(stats['chunks'] - indexed) / span:.0f} turns/s")
            if not stats["pending"]:
                raise click.ClickException("The ingest ended before the recalls did. Give fewer --seconds.")
            sending.result()
            indexed = new.get("/v1/stats")["chunks"]
        if failed := new.wait_until_indexed()["failed"]:
            raise click.ClickException(f"{failed} writes failed.")


def _crowd(
    what: str, client: Client, *, questions: Sequence[Question], clients: int, seconds: float
) -> float:
    """Return the recalls a second. Any refused recall ends the benchmark."""
    timings: list[float] = []
    began = time.perf_counter()

    def keep_asking(seed: int) -> None:
        chance = random.Random(seed)
        with Line(client) as line:
            while time.perf_counter() < began + seconds:
                question = chance.choice(questions)
                timings.append(line.recall(question.text, user_id=question.user).milliseconds)

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(keep_asking, range(clients)))
    rate = len(timings) / (time.perf_counter() - began)
    report(f"{clients} at once, {what}", f"{rate:.0f}/s, {Spread.of(timings)}")
    return rate
