"""Bulk ingest against the embedder alone, which has a process on each core and nothing else to do."""

import multiprocessing
import os
import statistics
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import click

from benchmarks.person import beam
from benchmarks.quality.asking import as_sent
from benchmarks.quality.datasets import chunking, locomo
from benchmarks.speed.loading import Item, load, warm_up
from benchmarks.speed.timing import report, seconds
from harness.service import Service, both_checkouts, start_service
from recall.chunking import cut
from recall.embedders import PassageText, get_embedder

DOCUMENT_CHARS = 20_000
SHARES = 64
"""So that the cores finish together."""


def against_the_embedder(data: Path, *, embedder: str, turns: int, document_count: int, rounds: int) -> None:
    said = locomo(data).turns[:turns]
    texts = documents(data, count=document_count)
    tokenizer = get_embedder(embedder).tokenizer
    chunks = [
        PassageText(text[span.start : span.end]) for text in texts for span in cut(text, tokenizer=tokenizer)
    ]
    with (
        start_service(env={"RECALLD_EMBEDDER": embedder}) as service,
        ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), initializer=_one_core) as alone,
    ):
        warm_up(service)
        _embed_alone(alone, embedder, [PassageText(turn.text) for turn in said[:400]])
        measure = partial(_measure, service=service, alone=alone, embedder=embedder, rounds=rounds)
        spoken = [PassageText(turn.text, turn.speaker or "") for turn in said]
        measure(f"{len(said)} turns", [as_sent(turn) for turn in said], spoken)
        if texts:
            measure(
                f"{len(texts)} documents, {len(chunks)} chunks", [{"text": text} for text in texts], chunks
            )


def documents(data: Path, *, count: int) -> list[str]:
    """Evenly spaced stretches of the chunking corpora."""
    text = "\n\n".join(document.text for document in chunking(data).documents)
    return [text[n * len(text) // count :][:DOCUMENT_CHARS] for n in range(count)]


def beam_against(before: Path, *, data: Path, chats: int) -> None:
    """Store and index BEAM's chats in two checkouts, which take turns chat by chat."""
    taken = [0.0, 0.0]
    chosen = dict(islice(beam.chats(data).items(), chats))
    with both_checkouts(before) as services:
        for service in services:
            warm_up(service)
        tenants = [service.new_tenant() for service in services]
        for user, chat in chosen.items():
            for side, tenant in enumerate(tenants):
                taken[side] += load(tenant, [{**turn, "user_id": user} for turn in beam.turns_of(chat)])
    turns = sum(len(chat["turns"]) for chat in chosen.values())
    for name, each in zip(("Before", "After"), taken, strict=True):
        report(name, f"{turns} turns in {each:.1f} s, {turns / each:.1f} a second")
    report("  times as fast", f"{taken[0] / taken[1]:.2f}")


def _measure(
    what: str,
    items: Sequence[Item],
    passages: Sequence[PassageText],
    *,
    service: Service,
    alone: ProcessPoolExecutor,
    embedder: str,
    rounds: int,
) -> None:
    shares = []
    for _ in range(rounds):
        client = service.new_tenant()
        bare, whole = _embed_alone(alone, embedder, passages), load(client, items)
        if client.get("/v1/stats")["chunks"] != len(passages):
            raise click.ClickException("The service stored other chunks than the embedder was given.")
        shares.append(bare / whole)
        report(
            what, f"{len(passages) / whole:.1f} chunks/s; alone {len(passages) / bare:.1f}: {shares[-1]:.0%}"
        )
    report("  median share of the embedder's rate", f"{statistics.median(shares):.0%}")


def _embed_alone(pool: ProcessPoolExecutor, embedder: str, passages: Sequence[PassageText]) -> float:
    shares = [passages[first::SHARES] for first in range(SHARES)]
    return seconds(lambda: list(pool.map(partial(_embed, embedder), shares)))


def _one_core() -> None:
    os.environ["RECALLD_EMBEDDER_THREADS"] = "1"


def _embed(embedder: str, passages: Sequence[PassageText]) -> None:
    get_embedder(embedder).embed_passages(passages)
