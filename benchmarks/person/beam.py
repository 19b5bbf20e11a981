"""Score a context on BEAM's chats between a user and an assistant who writes at length."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.service import Client

GROUPS = {
    **dict.fromkeys(("preference_following", "instruction_following"), "standing"),
    **dict.fromkeys(("summarization", "event_ordering"), "broad"),
}
WORDS_IN_A_ROW = 4
BATCH = 50


def chats(data: Path) -> dict[str, Any]:
    return {f"beam-{path.stem}": json.loads(path.read_bytes()) for path in sorted(data.glob("beam/*.json"))}


def turns_of(chat: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {name: turn[name] for name in ("role", "content", "occurred_at")}
        | {"external_id": turn["id"], "session_id": str(turn["session"])}
        for turn in chat["turns"]
    ]


def store(client: Client, user: str, chat: Mapping[str, Any]) -> None:
    turns = turns_of(chat)
    for start in range(0, len(turns), BATCH):
        client.post("/v1/turns", {"user_id": user, "turns": turns[start : start + BATCH]})


def measure(client: Client, all_chats: Mapping[str, Any], **options: Any) -> dict[str, float]:
    """Ask every question that has evidence, and return the mean of each figure."""
    figures: dict[str, list[float]] = defaultdict(list)
    for user, chat in all_chats.items():
        for question in chat["questions"]:
            if question["evidence"]:
                answer = client.post(
                    "/v1/recall", {"query": question["question"], "user_id": user, **options}
                )
                listed = [each for name in ("results", "quotes", "profile") for each in answer.get(name, ())]
                named = [each["external_id"] for each in listed]
                for name, value in score(
                    chat, question, named=named, context=answer["context"] or ""
                ).items():
                    figures[name].append(value)
    return {name: statistics.mean(values) for name, values in sorted(figures.items())}


def score(
    chat: Mapping[str, Any], question: Mapping[str, Any], *, named: Iterable[str], context: str
) -> dict[str, float]:
    """A turn is told when the answer lists it and the context quotes four of its words in a row."""
    turns = {turn["id"]: turn for turn in chat["turns"]}
    quoted = _runs(context)
    told = {name for name in named if name in turns and not quoted.isdisjoint(_runs(turns[name]["content"]))}
    evidence, kind = set(question["evidence"]), question["kind"]
    share = len(told & evidence) / len(evidence)
    figures = {GROUPS.get(kind, "facts"): share, "characters": len(context)}
    if kind == "information_extraction" and any(turns[name]["role"] == "assistant" for name in evidence):
        figures["assistant's own"] = share
    if kind == "knowledge_update":
        old, new = (set(question["parts"].get(part, ())) for part in ("original_info", "updated_info"))
        figures["only stale"] = bool(told & old) and not told & new
        if (value := question["value"]) and any(value in turns[name]["content"] for name in new):
            figures["new value given"] = value in context
    return figures


def _runs(text: str) -> set[tuple[str, ...]]:
    words = text.split()
    return {tuple(words[at : at + WORDS_IN_A_ROW]) for at in range(len(words) - WORDS_IN_A_ROW + 1)}
