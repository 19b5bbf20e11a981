"""Play short stories of one person, and check what a default recall then says."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from harness.service import Client

OWN_STORIES = Path(__file__).with_name("stories.json")
"""These stories are model-written."""
OTHER_TURNS = 100

Turn = dict[str, Any]


def other_talk(data: Path) -> list[Turn]:
    """Return unrelated conversations from MTRAG-UN, dated over the last 200 days."""
    turns: list[Turn] = []
    lines = (data / "mtrag/reference.jsonl").read_bytes().splitlines()
    for number, task in enumerate(map(json.loads, lines[::23])):
        for message in task["input"][:-1][:8]:
            role = "user" if message["speaker"] == "user" else "assistant"
            day = 2 + number * 37 % 198
            turns.append(
                {"role": role, "content": message["text"], "days_ago": day, "session": f"other{number}"}
            )
    return turns[:OTHER_TURNS]


def faults(
    client: Client, story: Mapping[str, Any], *, among: Sequence[Turn] = ()
) -> Iterator[tuple[str, str]]:
    """Yield each question of the story with what its context got wrong, which is blank if it was right."""
    user, now = uuid.uuid4().hex, datetime.now(UTC)
    turns = [
        {
            "role": turn["role"],
            "content": turn["content"],
            "session_id": turn["session"],
            "occurred_at": (now - timedelta(days=turn["days_ago"])).isoformat(),
        }
        for turn in sorted([*story["turns"], *among], key=lambda turn: -turn["days_ago"])
    ]
    client.post("/v1/turns", {"user_id": user, "turns": turns})
    client.wait_until_indexed()
    for ask in story.get("asks", [story]):
        context = client.post("/v1/recall", {"query": ask["query"], "user_id": user})["context"] or ""
        wrong = [f"lacks {text!r}" for text in ask["must_contain"] if text not in context]
        wrong += [f"holds {text!r}" for text in ask.get("must_not_contain", ()) if text in context]
        if len(context) > ask.get("most_characters", len(context)):
            wrong.append(f"has {len(context)} characters")
        yield ask["query"], ", ".join(wrong)
