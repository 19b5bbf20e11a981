"""Separate a model's reasoning from its answer. Reasoning is stored with its turn, but is never recalled."""

import re
from collections.abc import Mapping
from typing import Any

KINDS = ("reasoning", "reasoning_text", "reasoning_content", "thinking", "redacted_thinking")
"""The `type` of a content part or an item that holds reasoning."""
FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking", "thinking_blocks")
"""Providers send reasoning in these fields, beside the content."""

_TAG = re.compile(r"<(/?)(think|thinking|thought|reasoning)>", re.IGNORECASE)


def is_part(part: object) -> bool:
    return isinstance(part, Mapping) and (part.get("type") in KINDS or part.get("thought") is True)


def removed_from_text(text: str) -> str:
    """Return a reply without its reasoning, even if the opening or the closing tag is missing.

    A reply that was cut off has no closing tag, and some chat templates leave out the opening tag.
    """
    kept: list[str] = []
    start, opened = 0, None
    for tag in _TAG.finditer(text):
        closes, name = bool(tag[1]), tag[2].lower()
        if opened:
            if closes and name == opened:
                start, opened = tag.end(), None
        elif text[tag.start() - 1 : tag.start()] == "`":  # The answer merely mentions the tag.
            continue
        elif closes:
            kept, start = [], tag.end()
        else:
            kept.append(text[start : tag.start()])
            opened = name
    if not start and not opened:
        return text
    return "".join(kept if opened else [*kept, text[start:]]).strip()


def removed_from(value: Any) -> Any:
    """Return a message, or any part of one, without its reasoning."""
    match value:
        case str():
            return removed_from_text(value)
        case dict():
            return {name: removed_from(item) for name, item in value.items() if name not in FIELDS}
        case list():
            return [removed_from(item) for item in value if not is_part(item)]
    return value
