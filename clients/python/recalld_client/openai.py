"""Add memory to the chat completions of the openai SDK.

llm = with_memory(OpenAI(), memory.conversation(user_id="u1"))
"""

import logging
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import aclosing
from functools import wraps
from typing import Any, TypeVar, Unpack

from openai import AsyncOpenAI, AsyncStream, OpenAI, Stream
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from recalld_client import shapes
from recalld_client.conversation import AsyncConversation, Conversation, as_dict, is_answer
from recalld_client.errors import RecalldError
from recalld_client.flows import Flow

QUERY_CHARS = 8_000  # This is the server's default limit.
MOST_SKIPPED = 10_000
INSTRUCTING_ROLES = ("system", "developer")
SET_BY_THE_CONVERSATION = {"user_id", "case_id", "session_id", "exchange_id", "idempotency_key"}

Client = TypeVar("Client", bound=OpenAI | AsyncOpenAI)

logger = logging.getLogger("recalld_client")


def with_memory(
    client: Client,
    conversation: Conversation | AsyncConversation,
    *,
    recall_timeout: float = 2,
    **options: Unpack[shapes.RecallOptions],
) -> Client:
    """Return a copy of `client` whose chat completions recall first, and are recorded in the background.

    `options` go to each recall. If a recall fails or takes over `recall_timeout` seconds, the failure is
    logged and the chat goes on without memory.
    """
    if isinstance(client, AsyncOpenAI) != isinstance(conversation, AsyncConversation):
        raise TypeError("OpenAI needs a conversation of Recalld, and AsyncOpenAI one of AsyncRecalld.")
    if unknown := options.keys() - (shapes.RecallOptions.__annotations__.keys() - SET_BY_THE_CONVERSATION):
        raise TypeError(f"with_memory() got an unexpected keyword argument {min(unknown)!r}")
    remembering: Client = _attach(client.copy(), _Memory(conversation, options, recall_timeout))
    return remembering


class _Memory:
    def __init__(
        self, conversation: Conversation | AsyncConversation, options: Mapping[str, Any], timeout: float
    ) -> None:
        self._conversation, self._options, self._timeout = conversation, options, timeout
        self._open_question: tuple[int, str] | None = None
        self._context: str | None = None

    def around(self, call: Callable[..., Any]) -> Callable[..., Any]:
        conversation = self._conversation
        if isinstance(conversation, AsyncConversation):

            async def awaited(*, messages: Any, **arguments: Any) -> Any:
                prompt, reply = await conversation._run(self._prepare(list(messages)))
                return reply.watch(await call(messages=prompt, **arguments))

            return wraps(call)(awaited)

        def blocking(*, messages: Any, **arguments: Any) -> Any:
            prompt, reply = conversation._run(self._prepare(list(messages)))
            return reply.watch(call(messages=prompt, **arguments))

        return wraps(call)(blocking)

    def _prepare(self, messages: list[Any]) -> Flow[tuple[list[Any], "_Reply"]]:
        said = [as_dict(message) for message in messages]
        spoken = [message for message in said if message.get("role") not in INSTRUCTING_ROLES]
        # Whatever led up to the assistant's last message was recorded along with it.
        recorded = _last(spoken, "assistant") + 1
        if (at := _last(said, "user")) >= 0:
            question = (at, _text(said[at].get("content")))
            # The steps of a tool call, and any retry, serve the same question. A second recall would look
            # like a rephrase.
            if question != self._open_question:
                self._conversation.new_exchange()
                self._context = yield from self._recall(question[1], in_prompt=recorded)
                self._open_question = question
            if self._context:
                messages[at] = _with_context(said[at], self._context)
        return messages, _Reply(lambda reply: self._record([*spoken[recorded:], reply]))

    def _recall(self, question: str, *, in_prompt: int) -> Flow[str | None]:
        if not question.strip():
            return None
        options = {"skip_recent": min(in_prompt, MOST_SKIPPED), **self._options}
        try:
            answer = yield from self._conversation._recall_in_haste(
                question.strip()[-QUERY_CHARS:], options, self._timeout
            )
        except RecalldError as error:
            logger.warning("Answering without memory. %s", error)
            return None
        return answer["context"]

    def _record(self, messages: list[dict[str, Any]]) -> None:
        try:
            self._conversation._record_later(messages)
        # The reply has been paid for, and must still reach the caller.
        except (TypeError, ValueError) as error:
            logger.error("This exchange is not recorded. %s", error)
        if is_answer(messages[-1]):
            self._open_question = self._context = None


class _Reply:
    """This passes the first choice's message to a callback once it is complete, unless the stream breaks."""

    def __init__(self, finished: Callable[[dict[str, Any]], None]) -> None:
        self._finished = finished
        self._message: dict[str, Any] = {"role": "assistant"}
        self._calls: dict[int, dict[str, Any]] = {}
        self._done = False

    def watch(self, result: Any) -> Any:
        # `with_raw_response` keeps what it parses, so its caller gets the very object that is watched.
        body = result.parse() if hasattr(result, "http_response") and hasattr(result, "content") else result
        # A stream has no hook for its chunks. Its iterator is wrapped in place, so that it stays a Stream.
        if isinstance(body, Stream):
            body._iterator = self._chunks(body._iterator)
        elif isinstance(body, AsyncStream):
            body._iterator = self._async_chunks(body._iterator)
        elif isinstance(body, ChatCompletion) and body.choices:
            message = body.choices[0].message
            self._finished(message.model_dump(mode="json", exclude_none=True, exclude={"parsed"}))
        else:
            logger.warning("This exchange is not recorded: its %s holds no reply.", type(body).__name__)
        return result

    def _chunks(self, chunks: Iterator[ChatCompletionChunk]) -> Iterator[ChatCompletionChunk]:
        for chunk in chunks:
            self._add(chunk)
            yield chunk

    async def _async_chunks(self, chunks: Any) -> AsyncGenerator[ChatCompletionChunk]:
        async with aclosing(chunks):
            async for chunk in chunks:
                self._add(chunk)
                yield chunk

    def _add(self, chunk: ChatCompletionChunk) -> None:
        for choice in chunk.choices or ():
            if choice.index or self._done:
                continue
            delta = choice.delta.model_dump(exclude_none=True) if choice.delta else {}
            _extend(self._message, delta, "content", "refusal")
            for piece in delta.get("tool_calls", ()):
                call = self._calls.setdefault(piece.get("index", 0), {"type": "function", "function": {}})
                call["id"] = call.get("id") or piece.get("id")
                _extend(call["function"], piece.get("function", {}), "name", "arguments")
            if choice.finish_reason:
                self._done = True
                calls = {"tool_calls": list(self._calls.values())} if self._calls else {}
                self._finished(self._message | calls)


def _attach(client: Any, memory: _Memory) -> Any:
    completions, copy = client.chat.completions, client.copy
    completions.create = memory.around(completions.create)  # The SDK's `stream` calls `create` too.
    completions.parse = memory.around(completions.parse)
    client.copy = client.with_options = lambda **options: _attach(copy(**options), memory)
    return client


def _with_context(message: Mapping[str, Any], context: str) -> dict[str, Any]:
    """Put the context in the user's message.

    There, stored text does not get the authority of a system message, and the prompt's start stays cached.
    """
    content = message["content"]
    if isinstance(content, str):
        return {**message, "content": f"{context}\n\n{content}"}
    return {**message, "content": [{"type": "text", "text": context}, *content]}


def _text(content: Any) -> str:
    if isinstance(content, list | tuple):
        return "\n".join(part["text"] for part in content if isinstance(part, Mapping) and "text" in part)
    return content if isinstance(content, str) else ""


def _last(messages: list[dict[str, Any]], role: str) -> int:
    return max((at for at, message in enumerate(messages) if message.get("role") == role), default=-1)


def _extend(whole: dict[str, Any], piece: Mapping[str, Any], *names: str) -> None:
    for name in names:
        if isinstance(piece.get(name), str):
            whole[name] = whole.get(name, "") + piece[name]
