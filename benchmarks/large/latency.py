"""Recalls over HTTP, each with its receipt written."""

import json
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from benchmarks.large.agreement import Asked
from benchmarks.large.corpus import Bench, questions
from benchmarks.large.loading import TEAMS
from benchmarks.speed.timing import TOP_K, Line, Spread, Timed, report
from harness.service import CHECKOUT, Client, Service, start_checkout

WARM_UP = 100
"""Other queries than those that are timed."""
READ_BY_RECALLS = "nearest_|labels_of_scope|_of_passage|recall_(source|version|passage|chunk|vector|posting)"


def of_large(bench: Bench, *, queries: int) -> None:
    asked = questions(bench.data, queries + WARM_UP)
    chat = {"user_id": "ana", "session_id": "chat"}
    cases: dict[str, list[Asked]] = {
        "No filter": [{"query": query} for query in asked],
        "A filter that keeps 1%": [
            {"query": query, "filters": {"team": n % TEAMS}} for n, query in enumerate(asked)
        ],
        "A filter that keeps half": [
            {"query": query, "filters": {"team": {"lt": TEAMS // 2}}} for query in asked
        ],
        "In a user's conversation": [{"query": query, **chat} for query in asked],
    }
    with _line(bench.folder, tenant="large") as line:
        line.post("/v1/turns", {**chat, "turns": [{"role": "user", "content": said} for said in asked[-20:]]})
        for what, requests in cases.items():
            for fields in requests[queries:]:
                _recall(line, fields)
            timed = [_recall(line, fields) for fields in requests[:queries]]
            report(what, Spread.of(each.milliseconds for each in timed))
            stages = {
                name: statistics.median(each.stages[name] for each in timed) for name in timed[0].stages
            }
            report("", ", ".join(f"{name} {median:.1f}" for name, median in stages.items()))


def against(bench: Bench, *, before: Path, folder: Path, queries: int) -> None:
    """The other checkout serves its own `folder`, which holds the same chunks."""
    asked = questions(bench.data, queries + WARM_UP)
    with _line(folder, tenant="large", checkout=before) as old, _line(bench.folder, tenant="large") as new:
        rounds = [[_recall(line, {"query": query}) for line in (old, new)] for query in reversed(asked)]
    earlier, later = (Spread.of(each[side].milliseconds for each in rounds[WARM_UP:]) for side in (0, 1))
    report("Before", earlier)
    report("After", later)
    report("  times as fast", f"{earlier.median / later.median:.2f}")


def of_small(bench: Bench, *, others: Sequence[Path], queries: int) -> None:
    """A filter is tried too, since without one a process searches its own copy of a small scope."""
    folders, asked = [bench.folder, *others], questions(bench.data, queries + WARM_UP)
    with ExitStack() as stack:
        lines = [stack.enter_context(_line(folder, tenant="small")) for folder in folders]
        for what, fields in (("", {}), (", filtered", {"filters": {"team": {"lt": TEAMS // 2}}})):
            rounds = [[_recall(line, {"query": query, **fields}) for line in lines] for query in asked]
            by_folder = list(zip(*rounds[WARM_UP:], strict=True))
            alone = Spread.of(each.milliseconds for each in by_folder[0])
            for folder, timed in zip(folders, by_folder, strict=True):
                spread = Spread.of(each.milliseconds for each in timed)
                same = sum(_shown(a) == _shown(b) for a, b in zip(timed, by_folder[0], strict=True))
                ratio = spread.median / alone.median
                report(
                    folder.name + what, f"{spread}: {ratio:.2f} times, {same} of {queries} answers the same"
                )


def _read_into_memory(service: Service) -> None:
    """As on a server that has been up for a while."""
    service.command("dbshell", "-c", "CREATE EXTENSION IF NOT EXISTS pg_prewarm")
    service.command(
        "dbshell", "-c", f"SELECT pg_prewarm(oid) FROM pg_class WHERE relname ~ '{READ_BY_RECALLS}'"
    )


@contextmanager
def _line(folder: Path, *, tenant: str, checkout: Path = CHECKOUT) -> Iterator[Line]:
    with start_checkout(checkout, data_dir=folder) as service:
        if tenant == "large":
            _read_into_memory(service)
        key = json.loads(service.command("key", "create", "benchmark", "--tenant", tenant, "--json"))
        with Line(Client(service.url, api_key=key["api_key"])) as line:
            yield line


def _recall(line: Line, fields: Asked) -> Timed:
    timed = line.post("/v1/recall", {**fields, "top_k": TOP_K, "threshold": -1})
    if len(timed.answer["results"]) < TOP_K or timed.answer["degraded"]:
        raise click.ClickException("A recall came back short or degraded, so its time means nothing.")
    return timed


def _shown(timed: Timed) -> list[tuple[str, float]]:
    return [(result["text"], result["score"]) for result in timed.answer["results"]]
