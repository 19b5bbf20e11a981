"""Clients that ask again as soon as they are answered, with and without a bulk ingest into their tenant."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks.quality.asking import as_sent
from benchmarks.quality.datasets import locomo
from benchmarks.quality.suites import Question
from benchmarks.speed.loading import load, send
from benchmarks.speed.timing import Line, Spread, report
from harness.service import Client, RequestFailed, start_service

CONVERSATIONS = 3


def during_an_ingest(data: Path, *, clients: int, seconds: float, processes: int) -> None:
    suite = locomo(data)
    users = sorted({turn.user for turn in suite.turns})[:CONVERSATIONS]
    questions = [question for question in suite.questions if question.user in users]
    bulk = [{**as_sent(turn), "user_id": f"bulk-{turn.user}"} for turn in suite.turns]
    with (
        start_service(env={"RECALLD_WEB_PROCESSES": str(processes)}) as service,
        ThreadPoolExecutor(1) as sender,
    ):
        client = service.new_tenant()
        load(client, [as_sent(turn) for turn in suite.turns if turn.user in users])
        errors = sum(
            _crowd("no ingest", client, questions, clients=n, seconds=seconds / 2) for n in (1, clients)
        )

        before, sending = client.get("/v1/stats")["chunks"], sender.submit(send, client, bulk)
        for what, crowd, span in (("bulk arriving", clients, seconds), ("a backlog", 1, seconds / 4)):
            errors += _crowd(what, client, questions, clients=crowd, seconds=span)
            stats = client.get("/v1/stats")
            report("  indexed meanwhile", f"{(stats['chunks'] - before) / span:.0f} turns/s")
            if not stats["pending"]:
                raise click.ClickException("The ingest ended before the recalls did. Give fewer --seconds.")
            sending.result()
            before = client.get("/v1/stats")["chunks"]
        if (failed := client.wait_until_indexed()["failed"]) or errors:
            raise click.ClickException(f"{errors} recalls and {failed} writes failed.")


def _crowd(what: str, client: Client, questions: Sequence[Question], *, clients: int, seconds: float) -> int:
    """Gives the number of errors."""
    timings: list[float] = []
    refusals: list[int] = []
    began = time.perf_counter()

    def keep_asking(seed: int) -> None:
        chance = random.Random(seed)
        with Line(client) as line:
            while time.perf_counter() < began + seconds:
                question = chance.choice(questions)
                try:
                    timings.append(line.recall(question.text, user_id=question.user).milliseconds)
                except RequestFailed as refusal:
                    refusals.append(refusal.status)

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(keep_asking, range(clients)))
    rate = len(timings) / (time.perf_counter() - began)
    errors = dict(Counter(refusals)) or "none"
    report(f"{clients} at once, {what}", f"{rate:.0f}/s, {Spread.of(timings)}, errors: {errors}")
    return len(refusals)
