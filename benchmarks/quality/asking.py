"""Storing a suite in the running service, and putting its questions, over HTTP."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import cycle, groupby

from benchmarks.quality.suites import Question, Span, Suite, Turn
from harness.service import Client

BATCH = 200


@dataclass(frozen=True, kw_only=True)
class Outcome:
    question: str
    tuning: bool
    value: float
    silenced: bool
    milliseconds: float
    found: list[str]


def store(client: Client, suite: Suite) -> None:
    documents = [{"external_id": document.id, "text": document.text} for document in suite.documents]
    turns = [as_sent(turn) for turn in suite.turns]
    for path, field, items in (("/v1/sources/batch", "sources", documents), ("/v1/turns", "turns", turns)):
        for start in range(0, len(items), BATCH):
            client.post(path, {field: items[start : start + BATCH]})
    if failed := client.wait_until_indexed()["failed"]:
        raise RuntimeError(f"{failed} writes failed.")


def as_sent(turn: Turn) -> dict[str, str]:
    fields = {
        "external_id": turn.id,
        "user_id": turn.user,
        "session_id": turn.session,
        "role": turn.role,
        "speaker": turn.speaker,
        "content": turn.text,
        "occurred_at": turn.occurred_at.isoformat() if turn.occurred_at else None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def ask(client: Client, suite: Suite, question: Question) -> Outcome:
    request = {
        "query": question.text,
        "top_k": suite.top_k,
        "kind": suite.kind,
        "user_id": question.user,
        "session_id": question.session,
    }
    began = time.perf_counter()
    answer = client.post("/v1/recall", request)
    elapsed = time.perf_counter() - began
    if answer["degraded"]:
        raise RuntimeError("The embedder did not answer, so the figure would be of keywords alone.")
    found = [Span(result["external_id"], result["start"], result["end"]) for result in answer["results"]]
    return Outcome(
        question=question.id,
        tuning=question.tuning,
        value=question.measure(found),
        silenced=answer["empty_reason"] == "below_floor",
        milliseconds=round(1000 * elapsed, 2),
        found=[span.source for span in found],
    )


def ask_off_topic(client: Client, suite: Suite, questions: Sequence[Question]) -> Iterator[Outcome]:
    """Have the suite's own users ask questions that were written for another set."""
    for asker, question in zip(cycle(suite.questions), questions, strict=False):
        yield ask(client, suite, replace(asker, text=question.text))


def ask_at_the_last_turn(client: Client, suite: Suite, questions: Sequence[Question]) -> Iterator[Outcome]:
    """As if each user's conversation had just ended, by moving the recency limit back."""
    days = client.get("/v1/settings")["recency_days"]
    last_turns = {turn.user: turn.occurred_at for turn in suite.turns}
    try:
        for user, theirs in groupby(questions, key=lambda question: question.user or ""):
            ended = last_turns.get(user)
            since = (datetime.now(UTC) - ended).days if ended else 0
            client.request("PATCH", "/v1/settings", {"recency_days": days + since})
            yield from (ask(client, suite, question) for question in theirs)
    finally:
        client.request("PATCH", "/v1/settings", {"recency_days": days})
