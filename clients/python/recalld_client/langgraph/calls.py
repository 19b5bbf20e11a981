"""Recall before a graph calls its model, and record after it."""

import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config

from recalld_client import shapes
from recalld_client.client import AsyncRecalld, Recalld
from recalld_client.exchanges import Context, Exchanges, check_options, warn_once
from recalld_client.messages import Item, with_text_first

MOST_OPEN_QUESTIONS = 1_000
ROLES = {"human": "user", "ai": "assistant"}

Messages = list[BaseMessage]


class _Threads:
    """One graph serves many users. This finds the conversation that each call of its model belongs to."""

    def __init__(self, memory: Recalld | AsyncRecalld, options: Mapping[str, Any], timeout: float) -> None:
        check_options(options)
        self._memory, self._options, self._timeout = memory, options, timeout
        self._open: dict[object, Exchanges] = {}
        self._lock = threading.Lock()

    def call(self, messages: Messages, model: Callable[[Messages], Any], runtime: Any = None) -> Any:
        key, exchanges = self._take(messages, runtime)
        if exchanges is None:
            return model(messages)
        prompt = list(map(_item, messages))
        try:
            result = model(_with_context(messages, exchanges.run(exchanges.recall(prompt))))
            _record(exchanges, prompt, result)
        finally:
            self._keep(key, exchanges)
        return result

    async def call_async(
        self, messages: Messages, model: Callable[[Messages], Awaitable[Any]], runtime: Any = None
    ) -> Any:
        key, exchanges = self._take(messages, runtime)
        if exchanges is None:
            return await model(messages)
        prompt = list(map(_item, messages))
        try:
            result = await model(_with_context(messages, await exchanges.run_async(exchanges.recall(prompt))))
            _record(exchanges, prompt, result)
        finally:
            self._keep(key, exchanges)
        return result

    def _take(self, messages: Messages, runtime: Any) -> tuple[object, Exchanges | None]:
        configured = ensure_config().get("configurable", {})
        context = getattr(runtime or configured.get("__pregel_runtime"), "context", None)
        given = context if isinstance(context, Mapping) else {}
        user_id, case_id = (
            next(
                (it for it in (given.get(name), getattr(context, name, None)) if it is not None),
                configured.get(name),
            )
            for name in ("user_id", "case_id")
        )
        if user_id is None and case_id is None:
            warn_once("A run with no user_id or case_id in its context or its `configurable` gets no memory.")
            return None, None
        thread_id = configured.get("thread_id")
        question = next((it for it in reversed(messages) if isinstance(it, HumanMessage)), None)
        key = (user_id, case_id, thread_id, question and (question.id or question.text))
        with self._lock:
            exchanges = self._open.pop(key, None)
        chat = self._memory.conversation(user_id=user_id, case_id=case_id, session_id=thread_id)
        return key, exchanges or Exchanges(chat, self._options, self._timeout)

    def _keep(self, key: object, exchanges: Exchanges) -> None:
        """Keep a conversation until its question is answered, so that a tool call's steps share a recall."""
        if exchanges.is_open:
            with self._lock:
                self._open[key] = exchanges
                if len(self._open) > MOST_OPEN_QUESTIONS:
                    del self._open[next(iter(self._open))]


def with_memory(
    model: Runnable[Any, Any],
    memory: Recalld | AsyncRecalld,
    *,
    recall_timeout: float = 2,
    **options: Unpack[shapes.RecallOptions],
) -> Runnable[Any, Any]:
    """Return a chat model, for a graph's node, that recalls first and is recorded. Bind its tools first.

    Each run names its `user_id` or `case_id` in its context or its `configurable`. Its thread is the session.
    """
    threads = _Threads(memory, options, recall_timeout)

    def call(prompt: Any, config: RunnableConfig, **settings: Any) -> Any:
        return threads.call(_messages(prompt), lambda sent: model.invoke(sent, config, **settings))

    async def call_async(prompt: Any, config: RunnableConfig, **settings: Any) -> Any:
        return await threads.call_async(
            _messages(prompt), lambda sent: model.ainvoke(sent, config, **settings)
        )

    return RunnableLambda(call, afunc=call_async, name="with_memory")


class MemoryMiddleware(AgentMiddleware):
    """This does for `create_agent` what `with_memory` does for a node. The state never holds the context."""

    def __init__(
        self,
        memory: Recalld | AsyncRecalld,
        *,
        recall_timeout: float = 2,
        **options: Unpack[shapes.RecallOptions],
    ) -> None:
        super().__init__()
        self._threads = _Threads(memory, options, recall_timeout)

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return self._threads.call(
            request.messages, lambda sent: handler(request.override(messages=sent)), request.runtime
        )

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await self._threads.call_async(
            request.messages, lambda sent: handler(request.override(messages=sent)), request.runtime
        )


def _messages(prompt: Any) -> Messages:
    if isinstance(prompt, PromptValue):
        return prompt.to_messages()
    return convert_to_messages([prompt] if isinstance(prompt, str) else prompt)


def _with_context(messages: Messages, context: Context | None) -> Messages:
    sent = list(messages)
    if context:
        content = with_text_first(sent[context.at].content, context.text)
        sent[context.at] = sent[context.at].model_copy(update={"content": content})
    return sent


def _record(exchanges: Exchanges, prompt: Sequence[Item], result: Any) -> None:
    replies = [result] if isinstance(result, BaseMessage) else getattr(result, "result", None)
    if isinstance(replies, list):
        exchanges.record(prompt, [_item(reply) for reply in replies if isinstance(reply, AIMessage)])
    else:
        warn_once(f"A model that returns a {type(result).__name__} instead of a message is not recorded.")


def _item(message: BaseMessage) -> Item:
    kind = "ai" if isinstance(message, AIMessage) else getattr(message, "role", message.type)
    fields = {name: getattr(message, name, None) for name in ("name", "tool_calls", "tool_call_id")}
    fields["audio"] = message.additional_kwargs.get("audio")
    if kind == "ai" and (message.response_metadata or str(message.id).startswith("lc_run")):
        fields["id"] = message.id or "reply"  # An id tells another node's reply from a prefill.
    given = {name: value for name, value in fields.items() if value}
    return {"role": ROLES.get(kind, kind), "content": message.content, **given}
