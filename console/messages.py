"""Read a stored turn for display: what was said, the tools that were called, and what was attached."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recall.models import Version
from recall.sources.turns import text_of, unwrapped

CALL, RESULT = "tool call", "tool result"
_TOOL_TYPES = {
    **dict.fromkeys(("tool_use", "server_tool_use", "tool-call", "tool_call", "function_call"), CALL),
    **dict.fromkeys(("tool_result", "tool-result", "function_call_output"), RESULT),
}
_TOOL_FIELDS = {
    **dict.fromkeys(("function", "function_call", "functionCall", "toolUse"), CALL),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), RESULT),
}
_PAYLOADS = ("arguments", "args", "input", "output", "response", "result", "content")
_ATTACHMENTS = ("image", "audio", "file", "document", "video")


@dataclass(frozen=True)
class Part:
    label: str
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Message:
    heading: str
    author: str
    """This is the actor who stored the first version."""
    text: str
    index_text: str = ""
    """This is the text that the product gave to search by, if it is not what was said."""
    parts: Sequence[Part] = ()


def message_of(version: Version, *, author: str | None = None) -> Message:
    author = author or version.actor
    if version.turn is None:
        heading = version.title or version.external_id or "Untitled"
        return Message(heading=heading, author=author, text=version.text)
    text, parts = said_in(version), list(_parts(unwrapped(version.turn)))
    return Message(
        heading=version.title
        or version.speaker
        or version.role.capitalize()
        or ("Tool" if parts else "Item"),
        author=author,
        text=text,
        index_text="" if version.text == text else version.text,
        parts=parts,
    )


def said_in(version: Version) -> str:
    """Return a turn's own words. Its stored text is its `index_text`, if it has one."""
    if version.turn and version.turn.get("index_text"):
        return text_of({**version.turn, "index_text": None})
    return version.text


def _parts(message: Mapping[str, Any]) -> Iterator[Part]:
    """Find the parts that are not text, in the formats of the common chat SDKs."""
    yield from (_tool(CALL, call) for call in _objects(message.get("tool_calls")))
    for part in (message, *_objects(message.get("content")), *_objects(message.get("parts"))):
        kind = str(part.get("type", ""))
        if kind in _TOOL_TYPES:
            yield _tool(_TOOL_TYPES[kind], part)
        elif kind.startswith("tool-") or kind.endswith("_call"):
            yield _tool(CALL, {"name": kind.removeprefix("tool-").removesuffix("_call"), **part})
        elif attached := next((each for each in _ATTACHMENTS if each in kind), None):
            yield Part(attached)
        else:
            held = (name for name in _TOOL_FIELDS if isinstance(part.get(name), Mapping))
            yield from (_tool(_TOOL_FIELDS[name], part[name]) for name in held)


def _tool(label: str, part: Mapping[str, Any]) -> Part:
    if isinstance(part.get("function"), Mapping):
        part = part["function"]
    payload = next((part[name] for name in _PAYLOADS if part.get(name)), "")
    shown = payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)
    return Part(label, f"{part.get('name') or part.get('toolName') or ''} {shown}".strip())


def _objects(value: Any) -> list[Mapping[str, Any]]:
    return [each for each in value if isinstance(each, Mapping)] if isinstance(value, list) else []
