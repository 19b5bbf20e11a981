"""Reading a chat SDK's message, as it is, into a draft."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from recall import context
from recall.drafts import Draft

PAIR = "exchange"
"""The role of a turn that holds a question and its answer."""
ANSWERING_ROLES = ("assistant", PAIR)
UNINDEXED_ROLES = ("", "system", "developer", "tool", "function")
TEXT_PARTS = ("text", "input_text", "output_text")
TEXT_FIELDS = ("content", "prompt", "response", "index_text")


def draft_of_turn(sent: Mapping[str, Any]) -> Draft:
    """What the message says. Whose it is, and when, is for the caller to add."""
    turn = _without_our_blocks(dict(sent))
    role = PAIR if is_pair(turn) else turn.get("role") or ""
    text = _text(turn)
    wanted = turn.get("index")
    if wanted is None:
        wanted = role not in UNINDEXED_ROLES or bool(turn.get("index_text"))
    return Draft(
        turn=turn,
        text=text,
        role=role,
        speaker=(turn.get("speaker") or turn.get("name") or "").strip(),
        indexed=wanted and bool(text.strip()),
    )


def corrected(turn: Mapping[str, Any], text: str) -> dict[str, Any]:
    """The message with `text` in place of whatever it said."""
    kept = {name: value for name, value in turn.items() if name not in TEXT_FIELDS}
    return {**kept, "role": PAIR if is_pair(turn) else turn.get("role"), "content": text}


def is_pair(turn: Mapping[str, Any]) -> bool:
    return "prompt" in turn or "response" in turn


def as_query(turn: Mapping[str, Any]) -> str:
    """What a recall for this turn would have asked. The text differs for a pair, or under `index_text`."""
    return _words(turn.get("prompt" if is_pair(turn) else "content"))


def cited_recalls(turn: Mapping[str, Any] | None) -> set[UUID]:
    return {UUID(recall_id) for recall_id in (turn or {}).get("recall_ids") or ()}


def _text(turn: Mapping[str, Any]) -> str:
    if turn.get("index_text"):
        return _words(turn["index_text"])
    if is_pair(turn):
        sides = {"Q": _words(turn.get("prompt")), "A": _words(turn.get("response"))}
        return "\n".join(f"{label}: {words}" for label, words in sides.items() if words.strip())
    return _words(turn.get("content"))


def _words(content: Any) -> str:
    match content:
        case str():
            return context.without_references(content)
        case {"text": str(text)} if content.get("type", "text") in TEXT_PARTS:
            return _words(text)
        case list():
            return "\n".join(words for part in content if (words := _words(part)))
    return ""


def _without_our_blocks(value: Any) -> Any:
    """Memory that was put into a prompt must not come back as new memory."""
    match value:
        case str():
            return context.blocks_to_references(value)
        case dict():
            return {key: _without_our_blocks(item) for key, item in value.items()}
        case list():
            return [_without_our_blocks(item) for item in value]
    return value
