"""Read a model's reply, whole or streamed, from chat completions, the Responses API or Anthropic's API."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

from recalld_client.messages import Item


class Reply(ABC):
    prompt_field: ClassVar[str] = "messages"
    text_part: ClassVar[str] = "text"

    @abstractmethod
    def read(self, body: Item) -> None:
        """Take a reply that came whole."""

    @abstractmethod
    def add(self, event: Item) -> bool:
        """Take an event of a stream, and return whether it ends the reply."""

    @abstractmethod
    def items(self) -> list[Item]:
        """Return what has been read."""


class ChatReply(Reply):
    """This reads the first choice of a chat completion."""

    def __init__(self) -> None:
        self._message: Item = {}
        self._calls: list[tuple[int | None, Item]] = []

    def read(self, body: Item) -> None:
        self._message = (body.get("choices") or [{}])[0].get("message") or {}

    def add(self, event: Item) -> bool:
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            delta = choice.get("delta") or {}
            self._add_content(delta.get("content"))
            _extend(self._message, delta, "refusal")
            for name, fields in (("audio", ("id", "transcript")), ("function_call", ("name", "arguments"))):
                if piece := delta.get(name):
                    _extend(self._message.setdefault(name, {}), piece, *fields)
            for piece in delta.get("tool_calls") or ():
                _extend(self._call_of(piece)["function"], piece.get("function") or {}, "name", "arguments")
            if choice.get("finish_reason"):
                return True
        return False

    def items(self) -> list[Item]:
        message = {name: value for name, value in self._message.items() if value is not None}
        if self._calls:
            message["tool_calls"] = [call for _, call in self._calls]
        return [{"role": "assistant", **message}] if message else []

    def _add_content(self, content: Any) -> None:
        """Add text, or a list of parts. Mistral sends such lists, in which reasoning is a part of its own."""
        for part in content if isinstance(content, list) else [content]:
            text = part.get("text") if isinstance(part, dict) and part.get("type", "text") == "text" else part
            if isinstance(text, str):
                self._message["content"] = self._message.get("content", "") + text

    def _call_of(self, piece: Item) -> Item:
        """Return the call that a piece belongs to. Some providers send no index, or 0 for every call."""
        index, call_id = piece.get("index"), piece.get("id")
        starts_a_call = index is None and not call_id and (piece.get("function") or {}).get("name")
        for known_index, call in reversed(self._calls):
            same_id = not call_id or call["id"] in (None, call_id)
            if index in (None, known_index) and same_id and not starts_a_call:
                call["id"] = call["id"] or call_id
                return call
        self._calls.append((index, {"id": call_id, "type": "function", "function": {}}))
        return self._calls[-1][1]


class ResponsesReply(Reply):
    prompt_field = "input"
    text_part = "input_text"

    def __init__(self) -> None:
        self._output: list[Item] = []

    def read(self, body: Item) -> None:
        self._output = [] if body.get("status") == "failed" else body.get("output") or self._output

    def add(self, event: Item) -> bool:
        if event.get("type") == "response.output_item.done":
            self._output.append(event["item"])
        elif event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            self.read(event["response"])
            return True
        return False

    def items(self) -> list[Item]:
        return self._output


class AnthropicReply(Reply):
    def __init__(self) -> None:
        self._blocks: dict[int, Item] = {}

    def read(self, body: Item) -> None:
        self._blocks = dict(enumerate(body.get("content") or ()))

    def add(self, event: Item) -> bool:
        if event.get("type") == "content_block_start":
            self._blocks[event["index"]] = event["content_block"]
        elif event.get("type") == "content_block_delta":
            block = self._blocks[event["index"]]
            _extend(block, event["delta"], "text", "thinking", "signature", "partial_json")
        return event.get("type") == "message_stop"

    def items(self) -> list[Item]:
        for block in self._blocks.values():
            with suppress(KeyError, ValueError):
                block["input"] = json.loads(block.pop("partial_json"))
        return [{"role": "assistant", "content": list(self._blocks.values())}] if self._blocks else []


def _extend(whole: Item, piece: Mapping[str, Any], *names: str) -> None:
    for name in names:
        # Some providers repeat an id or a name in every piece.
        if isinstance(piece.get(name), str) and not (
            name in ("id", "name") and whole.get(name) == piece[name]
        ):
            whole[name] = (whole.get(name) or "") + piece[name]
