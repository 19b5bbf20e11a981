"""Recall and bulk ingest on LoCoMo, beside other memory services.

A peer is a command. It is given a file of conversations as {data} and an empty database as {database_url},
stores every turn, asks every question that has evidence, and prints a last line of JSON: `turns`,
`turns_per_s`, `p50_ms`, `p95_ms`, and under `all` the `recall` in the best ten and the number asked, `n`.
"""

import json
import random
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.quality.asking import as_sent
from benchmarks.quality.datasets import locomo
from benchmarks.quality.suites import Question, Span, Suite
from benchmarks.speed.loading import load, warm_up
from benchmarks.speed.timing import Line, Spread, Timed, report
from harness.service import CHECKOUT, start_checkout
from memory_project.cli.postgres.embedded import OWNER, embedded_server
from memory_project.cli.postgres.provisioning import connect_creating_database
from recall.embedders import DEFAULT_EMBEDDER

FP32 = f"{DEFAULT_EMBEDDER}?file=onnx/model.onnx"
OURS = "recalld"
CONVERSATIONS = "locomo/locomo10.json"
WARM_UP_QUESTIONS = 3


@dataclass(frozen=True, kw_only=True)
class Figures:
    median: float
    p95: float
    turns_a_second: float
    found: float
    """The share of the evidence in the best ten."""


def compare(data: Path, *, before: Path, conversations: int, peers: Mapping[str, str]) -> dict[str, Figures]:
    """Run recalld, and then each peer, with a database of its own on the same Postgres."""
    with tempfile.TemporaryDirectory(prefix="recalld-") as folder:
        scratch = Path(folder)
        (chosen := scratch / CONVERSATIONS).parent.mkdir()
        chosen.write_text(json.dumps(json.loads((data / CONVERSATIONS).read_bytes())[:conversations]))
        suite = locomo(scratch)
        report("LoCoMo", f"{len(suite.turns)} turns, {len(suite.questions)} questions")
        (data_dir := scratch / "data").mkdir()
        with embedded_server(data_dir) as server:
            ours, earlier = _ours(suite, {data_dir: CHECKOUT, scratch / "before": before}, embedder=FP32)
            figures = {OURS: ours}
            _show(OURS, figures[OURS], ours=figures[OURS])
            _show(f"{OURS}, before", earlier, ours=figures[OURS])
            for number, (name, command) in enumerate(peers.items()):
                url = server.url(OWNER, f"peer_{number}")
                with connect_creating_database(url) as database:
                    database.execute("CREATE EXTENSION vector; CREATE EXTENSION pg_trgm")
                figures[name] = _peer(command, suite, data=chosen, database_url=url)
                _show(name, figures[name], ours=figures[OURS])
        [default] = _ours(suite, {scratch / "default": CHECKOUT}, embedder=DEFAULT_EMBEDDER)
        _show(f"{OURS}, with its default int8 model", default, ours=figures[OURS])
    return figures


def _ours(suite: Suite, checkouts: Mapping[Path, Path], *, embedder: str) -> list[Figures]:
    """Run a checkout on each data folder. They take turns, since a machine's speed drifts."""
    questions = random.Random(0).sample(suite.questions, len(suite.questions))
    with ExitStack() as stack:
        clients, loading = [], []
        for data_dir, checkout in checkouts.items():
            started = start_checkout(checkout, data_dir=data_dir, env={"RECALLD_EMBEDDER": embedder})
            warm_up(service := stack.enter_context(started))
            clients.append(service.new_tenant())
            loading.append(load(clients[-1], [as_sent(turn) for turn in suite.turns]))
        lines = [stack.enter_context(Line(client)) for client in clients]
        rounds = [
            [line.recall(each.text, user_id=each.user) for line in lines]
            for each in (*questions[:WARM_UP_QUESTIONS], *questions)
        ][WARM_UP_QUESTIONS:]
    _show_stages([first for first, *_ in rounds])
    return [
        _figures(questions, [each[side] for each in rounds], turns_a_second=len(suite.turns) / seconds)
        for side, seconds in enumerate(loading)
    ]


def _figures(questions: Sequence[Question], recalls: Sequence[Timed], *, turns_a_second: float) -> Figures:
    spread = Spread.of(recall.milliseconds for recall in recalls)
    found = statistics.fmean(
        question.measure(
            [Span(hit["external_id"], hit["start"], hit["end"]) for hit in recall.answer["results"]]
        )
        for question, recall in zip(questions, recalls, strict=True)
    )
    return Figures(median=spread.median, p95=spread.p95, turns_a_second=turns_a_second, found=found)


def _peer(command: str, suite: Suite, *, data: Path, database_url: str) -> Figures:
    arguments = [word.format(data=data, database_url=database_url) for word in shlex.split(command)]
    result = subprocess.run(arguments, capture_output=True, text=True)
    if result.returncode:
        raise click.ClickException(f"{command} failed:\n{result.stderr}")
    told = json.loads(result.stdout.splitlines()[-1])
    if (told["turns"], told["all"]["n"]) != (len(suite.turns), len(suite.questions)):
        raise click.ClickException(f"{command} did not store the same turns and ask the same questions.")
    return Figures(
        median=told["p50_ms"],
        p95=told["p95_ms"],
        turns_a_second=told["turns_per_s"],
        found=told["all"]["recall"],
    )


def _show(name: str, figures: Figures, *, ours: Figures) -> None:
    report(
        name,
        f"median {figures.median:.1f} ms ({figures.median / ours.median:.2f}x), "
        f"p95 {figures.p95:.1f} ms ({figures.p95 / ours.p95:.2f}x), "
        f"{figures.turns_a_second:.0f} turns/s (1/{ours.turns_a_second / figures.turns_a_second:.2f}), "
        f"recall@10 {figures.found:.3f}",
    )


def _show_stages(recalls: list[Timed]) -> None:
    for stage in recalls[-1].stages:
        report(f"  {stage}", Spread.of(recall.stages.get(stage, 0) for recall in recalls))
    report(
        "  beyond embedding, in the server", Spread.of(r.stages["total"] - r.stages["embed"] for r in recalls)
    )
    report(
        "  beyond embedding, at the client", Spread.of(r.milliseconds - r.stages["embed"] for r in recalls)
    )
