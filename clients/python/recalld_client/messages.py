"""Read and change chat messages, in the forms that the common SDKs give them."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

Item = dict[str, Any]
"""This is a message as JSON, or an item of the Responses API that nobody said, such as a function call."""

ASKING_ROLES = ("user", "human")
ANSWERING_ROLES = ("assistant", "ai", "aimessagechunk", "model", "agent", "bot")
INSTRUCTING_ROLES = ("system", "developer")
TEXT_PARTS = ("text", "input_text", "output_text")
TOOL_RESULT_PARTS = ("tool_result", "mcp_tool_result")
MODEL_ITEMS = ("reasoning", "item_reference", "compaction", "mcp_list_tools", "mcp_approval_request")
"""These items of the Responses API come from the model, as does every item whose type ends in `_call`."""
MEDIA_FIELDS = ("data", "base64", "file_data", "result")
LEFT_OUT = "[media left out]"

_DATA_URL = re.compile(r"data:[^,\s]*;base64,[\w+/=\r\n-]*", re.ASCII)
_BASE64 = re.compile(r"[\w+/=\r\n-]{256,}", re.ASCII)


def role_of(turn: Mapping[str, Any]) -> str:
    message = _unwrapped(turn)
    return str(message.get("role") or message.get("type") or turn.get("type")).lower()


def text_of(message: Mapping[str, Any]) -> str:
    """Return the words of a message, joined as the server joins them."""
    content = message.get("content")
    if content and isinstance(content, str):
        return content
    texts = [
        part.get("text") if part.get("type", "text") in TEXT_PARTS else _transcript(part)
        for part in _parts(message)
    ]
    return "\n".join(text for text in texts or [_transcript(message)] if text and isinstance(text, str))


def is_question(message: Mapping[str, Any]) -> bool:
    """Return whether a user said this. Anthropic gives the results of tools the user's role too."""
    has_results = any(part.get("type") in TOOL_RESULT_PARTS for part in _parts(message))
    return role_of(message) in ASKING_ROLES and (not has_results or bool(text_of(message)))


def is_from_model(item: Mapping[str, Any]) -> bool:
    role = role_of(item)
    return role in ANSWERING_ROLES + MODEL_ITEMS or role.endswith("_call")


def calls_a_tool(turn: Mapping[str, Any]) -> bool:
    message = _unwrapped(turn)
    return bool(
        message.get("tool_calls")
        or message.get("function_call")
        or role_of(turn).endswith("_call")
        or any(part.get("type") == "tool_use" for part in _parts(message))
    )


def is_only_text(message: Mapping[str, Any]) -> bool:
    return not calls_a_tool(message) and all(it.get("type", "text") in TEXT_PARTS for it in _parts(message))


def answers(turns: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Return the turns that answer a question. Words that lead to a tool call are only a step on the way."""
    return [
        turn
        for at, turn in enumerate(turns)
        if "response" in turn
        or (
            role_of(turn) in ANSWERING_ROLES
            and not calls_a_tool(turn)
            and not any(map(calls_a_tool, takewhile(lambda it: not is_question(it), turns[at + 1 :])))
        )
    ]


def latest_reply(turns: Sequence[Item]) -> list[Item]:
    """Return the last answer and the model's turns that led to it. Any of them may repeat recalled text."""
    reply: list[Item] = []
    for turn in reversed(turns):
        speaks = _unwrapped(turn).get("content") or not calls_a_tool(turn)
        if "response" in turn or (role_of(turn) in ANSWERING_ROLES and speaks):
            reply.append(turn)
        if reply and ("prompt" in turn or is_question(turn)):
            break
    return reply


def with_text_first(content: Any, text: str, *, part_type: str = "text") -> Any:
    """Return a message's content with `text` at its start. Anthropic needs results of tools to stay first."""
    if isinstance(content, str):
        return f"{text}\n\n{content}"
    results = list(
        takewhile(lambda part: isinstance(part, Mapping) and part.get("type") in TOOL_RESULT_PARTS, content)
    )
    return [*results, {"type": part_type, "text": text}, *content[len(results) :]]


def without_media(value: Any, field: str = "") -> Any:
    """Return a message in which a short note stands for the bytes of each picture, sound and file."""
    if isinstance(value, dict):
        return {name: without_media(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [without_media(inner, field) for inner in value]
    if isinstance(value, str) and field not in ("content", "text"):
        is_media = _DATA_URL.fullmatch(value) or (field in MEDIA_FIELDS and _BASE64.fullmatch(value))
        return LEFT_OUT if is_media else value
    return value


def _parts(message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    content = message.get("content")
    parts = content if isinstance(content, list | tuple) else ()
    return [
        {"text": part} if isinstance(part, str) else part for part in parts if isinstance(part, Mapping | str)
    ]


def _transcript(holder: Mapping[str, Any]) -> Any:
    places = (holder, holder.get("audio"), holder.get("input_audio"))
    return next((it["transcript"] for it in places if isinstance(it, Mapping) and "transcript" in it), None)


def _unwrapped(turn: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the message inside a turn. LangChain's dumps hold it under `data` or `kwargs`."""
    wrapped = (turn.get(name) for name in ("data", "kwargs") if "role" not in turn)
    return next((inner for inner in wrapped if isinstance(inner, Mapping)), turn)
