"""Add memory to a client of OpenAI's or Anthropic's SDK.

Both SDKs send everything through their client's `request`. Memory is added there, so that it also covers the
helpers, the `beta` resources and the raw responses.
"""

import inspect
import json
import logging
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from copy import copy
from functools import cache, partial
from typing import Any, TypeVar, Unpack

from recalld_client import shapes
from recalld_client.conversation import AsyncConversation, Conversation
from recalld_client.exchanges import Exchanges, warn_once
from recalld_client.flows import Flow
from recalld_client.messages import Item, with_text_first
from recalld_client.replies import AnthropicReply, ChatReply, Reply, ResponsesReply

REPLIES: dict[str, type[Reply]] = {
    "/chat/completions": ChatReply,
    "/responses": ResponsesReply,
    "/v1/messages": AnthropicReply,
}
WITHOUT_MEMORY = re.compile(
    r"/(completions|batches|threads|realtime|live|chatkit|agents/sessions|v1/(complete|messages/batches|sessions))\b"
)
"""These routes also have a model answer someone."""
PARSED_FIELDS = ("parsed", "parsed_arguments", "parsed_output")
"""The SDKs' `parse` methods add these to a reply."""

Client = TypeVar("Client")

logger = logging.getLogger("recalld_client")


def with_memory(
    client: Client,
    conversation: Conversation | AsyncConversation,
    *,
    recall_timeout: float = 2,
    **options: Unpack[shapes.RecallOptions],
) -> Client:
    """Return a copy of `client` whose calls of a model recall first, and are recorded in the background.

    `options` go to each recall. If a recall fails or takes over `recall_timeout` seconds, the failure is
    logged and the chat goes on without memory.
    """
    kind: Any = type(client)
    if not (hasattr(kind, "request") and hasattr(kind, "copy")):
        raise TypeError(f"with_memory() takes a client of openai or anthropic, and not a {kind.__name__}.")
    if inspect.iscoroutinefunction(kind.request) != isinstance(conversation, AsyncConversation):
        name = kind.__name__.removeprefix("Async")
        raise TypeError(f"{name} needs a conversation of Recalld, and Async{name} one of AsyncRecalld.")
    remembering: Client = _copy(client, Exchanges(conversation, options, recall_timeout))
    return remembering


def _copy(original: Any, exchanges: Exchanges, /, **options: Any) -> Any:
    plain = copy(original)
    plain.__class__ = getattr(original, "_sdk_class", type(original))
    client = type(plain).copy(plain, **options)  # This copy has no memory, even if the original has.
    request = client.request

    def blocking(cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        watch = exchanges.run(_prepare(options, exchanges))
        return watch(request(cast_to, options, *args, **kwargs))

    async def awaited(cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        watch = await exchanges.run_async(_prepare(options, exchanges))
        return watch(await request(cast_to, options, *args, **kwargs))

    client.request = awaited if inspect.iscoroutinefunction(request) else blocking
    client.copy = client.with_options = partial(_copy, client, exchanges)
    client.__class__ = _warning_of_sockets(client.__class__)
    return client


@cache
def _warning_of_sockets(sdk_class: type) -> type:
    """Return a subclass that notices a WebSocket, which bypasses `request`, when its address is read."""

    def read(client: Any) -> Any:
        warn_once("A WebSocket, such as the Realtime API's, gets no memory: nothing is recalled or recorded.")
        return vars(client).get("websocket_base_url")

    address = property(read, lambda client, url: vars(client).update(websocket_base_url=url))
    return type(sdk_class.__name__, (sdk_class,), {"websocket_base_url": address, "_sdk_class": sdk_class})


def _prepare(request: Any, exchanges: Exchanges) -> Flow[Callable[[Any], Any]]:
    """Put the context in a request. Return a function through which the request's result must pass."""
    path, posts = request.url.partition("?")[0], request.method.lower() == "post"
    kind, body = REPLIES.get(path), request.json_data
    given = body.get(kind.prompt_field) if kind and posts and isinstance(body, Mapping) else None
    if not kind or not given:
        if posts and (route := path if kind else (found := WITHOUT_MEMORY.match(path)) and found[0]):
            without = f" without `{kind.prompt_field}`" if kind else ""
            warn_once(f"A call of {route}{without} gets no memory: nothing is recalled or recorded.")
        return lambda result: result

    sent = [{"role": "user", "content": given}] if isinstance(given, str) else _unrolled(given)
    prompt: list[Item] = _as_json(sent)
    held = bool(body.get("previous_response_id") or body.get("conversation"))
    if context := (yield from exchanges.recall(prompt, continues_session=held)):
        question = dict(sent[context.at])
        question["content"] = with_text_first(question["content"], context.text, part_type=kind.text_part)
        sent[context.at] = question
    if context or not isinstance(given, str):
        request.json_data = {**body, kind.prompt_field: sent}
    return _Watcher(kind(), partial(exchanges.record, prompt), path).watch


class _Watcher:
    """This passes a reply to `finished` once the caller has read it all, unless it breaks off or fails."""

    def __init__(self, reply: Reply, finished: Callable[[list[Item]], None], path: str) -> None:
        self._reply, self._finished, self._path = reply, finished, path
        self._unread: list[bytes] = []
        self._streamed = self._done = False

    def watch(self, result: Any) -> Any:
        if hasattr(result, "model_dump"):
            self._reply.read(_as_json(result))
            self._finish()
            return result
        response = getattr(result, "http_response", None) or getattr(result, "response", None)
        if response is None:
            self._finish()
            return result
        self._streamed = "json" not in response.headers.get("Content-Type", "")
        if response.is_closed and not self._streamed:
            self._take(response.content)
            self._end()
        # A stream has no hook for its events, so its bytes are read on their way to the SDK.
        response.iter_bytes = partial(self._lines, response.iter_bytes)
        response.aiter_bytes = partial(self._async_lines, response.aiter_bytes)
        return result

    def _lines(self, chunks: Callable[..., Iterator[bytes]], *args: Any, **kwargs: Any) -> Iterator[bytes]:
        for chunk in chunks(*args, **kwargs):
            yield from map(self._take, chunk.splitlines(keepends=True))
        self._end()

    async def _async_lines(self, chunks: Any, *args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        async for chunk in chunks(*args, **kwargs):
            for line in chunk.splitlines(keepends=True):
                yield self._take(line)
        self._end()

    def _take(self, piece: bytes) -> bytes:
        if not self._done:
            self._unread.append(piece)
            if self._streamed and piece.endswith((b"\n", b"\r")):
                self._read()
        return piece

    def _end(self) -> None:
        self._read()
        self._finish()

    def _read(self) -> None:
        text, self._unread = b"".join(self._unread).strip(), []
        data = text.removeprefix(b"data:").strip()
        if self._done or not data or (self._streamed and not text.startswith(b"data:")):
            return
        if data == b"[DONE]":
            self._finish()
            return
        try:
            event = json.loads(data)
            if event.get("error") or event.get("type") == "error":
                self._done = True
            elif not self._streamed:
                self._reply.read(event)
            elif self._reply.add(event):
                self._finish()
        # Whatever a provider sends, it is for the SDK to accept or refuse.
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self._done = True
            logger.error("This exchange is not recorded: its reply is unreadable (%s).", type(error).__name__)

    def _finish(self) -> None:
        if not self._done:
            self._done = True
            if items := self._reply.items():
                self._finished(items)
            else:
                warn_once(f"A call of {self._path} is not recorded, because no reply could be read from it.")


def _unrolled(value: Any) -> Any:
    """Return a copy in which each iterator is a list, so that reading it leaves it whole for the SDK."""
    if isinstance(value, Mapping):
        return {name: _unrolled(inner) for name, inner in value.items()}
    is_sequence = isinstance(value, list | tuple | Iterator) and not hasattr(value, "read")
    return [_unrolled(inner) for inner in value] if is_sequence else value


def _as_json(value: Any) -> Any:
    """Return what JSON can hold of a value. Only the SDK can send the rest, such as an open file."""
    if hasattr(value, "model_dump"):
        return _without_parsed(
            value.model_dump(mode="json", exclude_none=True, by_alias=True, warnings=False)
        )
    if isinstance(value, Mapping):
        fields = {name: _as_json(inner) for name, inner in value.items()}
        return {name: inner for name, inner in fields.items() if inner is not None}
    if isinstance(value, list):
        return [_as_json(inner) for inner in value]
    return value if isinstance(value, str | int | float) else None


def _without_parsed(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: inner if name == "input" else _without_parsed(inner)
            for name, inner in value.items()
            if name not in PARSED_FIELDS
        }
    return [_without_parsed(inner) for inner in value] if isinstance(value, list) else value
