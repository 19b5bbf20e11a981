"""The recall that a chat makes, in this checkout and in another. They take turns, message by message.

Each user plays one of BEAM's chats through the Python client: recall in a session, record the exchange, and
repeat. The first half of a chat is the history. It gets thumbs and a scoring run, and is not timed.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import click

from benchmarks.learning.served import run_scoring
from benchmarks.person import beam
from benchmarks.speed.ingest import documents
from benchmarks.speed.loading import load
from benchmarks.speed.timing import Spread, report
from harness.service import Client, both_checkouts
from recalld_client import Conversation, Recalld

SHARED_DOCUMENTS = 15
EXCHANGES_FOR_A_THUMB = 3
LONGEST_QUERY = 8_000

Exchange = tuple[Mapping[str, Any], Mapping[str, Any]]


def against(before: Path, *, data: Path, chats: int) -> None:
    played = {user: exchanges_of(chat) for user, chat in islice(beam.chats(data).items(), chats)}
    with both_checkouts(before) as services, ExitStack() as stack:
        tenants = [service.new_tenant() for service in services]
        clients = [stack.enter_context(Recalld(each.url, api_key=each.api_key)) for each in tenants]
        for service, tenant, client in zip(services, tenants, clients, strict=True):
            prepare(tenant, client, played, data=data)
            service.command("dbshell", "-c", "ANALYZE")  # Otherwise autovacuum would change the plans midway.
        rounds = []
        for user, exchanges in played.items():
            chatting = [client.conversation(user_id=user) for client in clients]
            rounds += [[play(chat, each) for chat in chatting] for each in exchanges[len(exchanges) // 2 :]]
    for column, step in enumerate(("Recall", "Recording the exchange")):
        old, new = (Spread.of(each[side][column] for each in rounds) for side in (0, 1))
        report(f"{step}, before", old)
        report(f"{step}, after", new)
        report(
            f"  times as fast, on {len(rounds)}",
            f"{old.median / new.median:.2f}, p95 {old.p95 / new.p95:.2f}",
        )


def exchanges_of(chat: Mapping[str, Any]) -> list[Exchange]:
    messages = [{"role": turn["role"], "content": turn["content"]} for turn in chat["turns"]]
    return list(zip(messages[::2], messages[1::2], strict=False))


def prepare(tenant: Client, client: Recalld, played: Mapping[str, Sequence[Exchange]], *, data: Path) -> None:
    load(tenant, [{"text": text} for text in documents(data, count=SHARED_DOCUMENTS)])
    for user, exchanges in played.items():
        chat = client.conversation(user_id=user)
        for number, exchange in enumerate(exchanges[: len(exchanges) // 2]):
            play(chat, exchange)
            if number % EXCHANGES_FOR_A_THUMB == 0:
                chat.thumb(up=True)
    if not (run := run_scoring(tenant))["in_force"]:
        raise click.ClickException(f"The scoring run is not in force: {run['refusal']}")


def play(chat: Conversation, exchange: Exchange) -> tuple[float, float]:
    """Return the milliseconds of the recall, and of recording the question and its answer."""
    began = time.perf_counter()
    answer = chat.recall(exchange[0]["content"][:LONGEST_QUERY])
    recalled = time.perf_counter()
    chat.record(*exchange)
    if answer["degraded"]:
        raise click.ClickException("A recall came back degraded, so its time means nothing.")
    return 1000 * (recalled - began), 1000 * (time.perf_counter() - recalled)
