"""Read a message, in the format of any common chat SDK, into a draft."""

import re
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from recall.models.sources import ASSISTANT, PAIR, USER
from recall.sources import reasoning
from recall.sources.drafts import Draft

# Inside a tool's JSON result the quotes come back escaped. Each pattern stops at the next tag of its
# name, which keeps the search linear.
_CONTEXT = re.compile(r'<recalled id=\\?"([0-9a-f-]{36})\\?">(?:[^<]++|<(?!/?recalled))*+</recalled>')
_BLOCK = re.compile(r'<memory source=\\?"(?:[^<]++|<(?!/?memory))*+</memory>')
_REFERENCE = re.compile(r"\[recalled memory(?: [0-9a-f-]{36})?\]")
_BOTH_SIDES = re.compile(r"Q: (?P<prompt>\S.*?)\nA: (?P<response>\S.*)", re.DOTALL)

UNINDEXED_ROLES = ("", "system", "developer", "tool", "function")
OTHER_ROLE_NAMES = {"human": USER, "ai": ASSISTANT, "model": ASSISTANT}
"""LangChain and Gemini use these names for the roles."""
WRAPPERS = ("data", "kwargs")
"""LangChain's `messages_to_dict` and `dumpd` put a message's fields under one of these."""
TEXT_PARTS = ("text", "input_text", "output_text")
TEXT_FIELDS = ("content", "parts", "prompt", "response", "index_text", "audio", "transcript")
PLACE_FIELDS = ("user_id", "case_id", "session_id")
COPIED_FIELDS = ("collection", "external_id", "metadata", "occurred_at", "expires_at")
"""A message may carry these, and its version stores them under the same names."""


def blocks_to_references(text: str) -> str:
    return _BLOCK.sub("[recalled memory]", _CONTEXT.sub(r"[recalled memory \1]", text))


def without_references(text: str) -> str:
    rest, found = _REFERENCE.subn("", text)
    return rest.strip() if found else text


def draft_of_turn(sent: Mapping[str, Any]) -> Draft:
    """Return a draft with the message's text, role and speaker. The caller adds the owner and the time."""
    turn = _without_our_blocks(dict(sent))
    message, role, text = unwrapped(turn), role_of(turn), text_of(turn)
    wanted = turn.get("index")
    if wanted is None:
        wanted = role not in UNINDEXED_ROLES or bool(turn.get("index_text"))
    speaker = message.get("speaker") or message.get("name")
    return Draft(
        turn=turn,
        text=text,
        role=role,
        speaker=speaker.strip() if isinstance(speaker, str) else "",
        indexed=wanted and bool(text.strip()),
    )


def unwrapped(turn: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the message with its fields at the top, wherever its SDK put them."""
    if "role" not in turn and "content" not in turn:
        for name in WRAPPERS:
            if isinstance(inner := turn.get(name), Mapping) and "content" in inner:
                return {**{key: value for key, value in turn.items() if key != name}, **inner}
    return turn


def role_of(turn: Mapping[str, Any]) -> str:
    """Return the message's role, which is empty for an item that nobody said, such as a function call."""
    if is_pair(turn):
        return PAIR
    message = unwrapped(turn)
    if (role := message.get("role")) and isinstance(role, str):
        return _known_role(role) or role
    kind = message.get("type")
    if kind == "constructor" and isinstance(path := message.get("id"), list) and path:
        kind = path[-1]
    return _known_role(kind.removesuffix("Chunk").removesuffix("Message")) if isinstance(kind, str) else ""


def text_of(turn: Mapping[str, Any], *, with_reasoning: bool = False) -> str:
    """Return the text by which the turn is recalled. What a user wrote is never taken for reasoning."""
    answer = str if with_reasoning else reasoning.removed_from_text
    if turn.get("index_text") or not is_pair(turn):
        text = _words(turn.get("index_text") or _content(turn))
        return text if role_of(turn) in (USER, PAIR) else answer(text)
    sides = {"Q": _words(turn.get("prompt")), "A": answer(_words(turn.get("response")))}
    return "\n".join(f"{label}: {words}" for label, words in sides.items() if words.strip())


def without_reasoning(turn: Mapping[str, Any]) -> dict[str, Any]:
    """Return the message as a recall may show it. The caller's own metadata is left alone."""
    role = role_of(turn)
    if role == USER:
        return dict(turn)
    untouched = ("metadata", "prompt", "content") if role == PAIR else ("metadata",)
    return {**reasoning.removed_from(dict(turn)), **{name: turn[name] for name in untouched if name in turn}}


def without_place(turn: Mapping[str, Any]) -> dict[str, Any]:
    """Return the message without the user, case and session that it was sent under."""
    return {name: value for name, value in turn.items() if name not in PLACE_FIELDS}


def corrected(turn: Mapping[str, Any], text: str) -> dict[str, Any]:
    """Return the message with its content replaced by `text`. A pair stays one if the text has both sides."""
    kept = {name: value for name, value in unwrapped(turn).items() if name not in TEXT_FIELDS}
    if role_of(turn) == PAIR and (sides := _BOTH_SIDES.fullmatch(text)):
        return kept | sides.groupdict()
    return {**kept, "role": role_of(turn) or None, "content": text}


def is_pair(turn: Mapping[str, Any]) -> bool:
    return "prompt" in turn or "response" in turn


def as_query(turn: Mapping[str, Any]) -> str:
    """Return the query that a recall for this turn would have used: a pair's prompt, or else the content."""
    return _words(turn.get("prompt") if is_pair(turn) else _content(turn))


def cited_recalls(turn: Mapping[str, Any] | None) -> set[UUID]:
    return {UUID(recall_id) for recall_id in (turn or {}).get("recall_ids") or ()}


def _known_role(name: str) -> str:
    role = OTHER_ROLE_NAMES.get(name.lower(), name.lower())
    return role if role in (USER, ASSISTANT, *UNINDEXED_ROLES) else ""


def _content(turn: Mapping[str, Any]) -> Any:
    message = unwrapped(turn)
    return message.get("content") or message.get("parts") or _transcript(message)


def _transcript(holder: Mapping[str, Any]) -> str | None:
    """Return the words of a spoken message or part. OpenAI puts them beside the sound, or under `audio`."""
    for place in (holder, holder.get("audio"), holder.get("input_audio")):
        if isinstance(place, Mapping) and isinstance(words := place.get("transcript"), str):
            return words
    return None


def _words(content: Any) -> str:
    match content:
        case str():
            return without_references(content)
        case {"text": str(text)} if content.get("type", "text") in TEXT_PARTS and not reasoning.is_part(
            content
        ):
            return _words(text)
        case {"type": "audio" | "input_audio" | "output_audio"}:
            return _words(_transcript(content))
        case list():
            return "\n".join(words for part in content if (words := _words(part)))
    return ""


def _without_our_blocks(value: Any) -> Any:
    """Replace recalled context with short references, so that it is not stored again as new memory."""
    match value:
        case str():
            return blocks_to_references(value)
        case dict():
            return {key: _without_our_blocks(item) for key, item in value.items()}
        case list():
            return [_without_our_blocks(item) for item in value]
    return value
