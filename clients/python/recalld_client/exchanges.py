"""Recall before a model is called, and record after it. Every adapter is built on this module."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import anyio

from recalld_client import shapes
from recalld_client.conversation import AsyncConversation, Conversation
from recalld_client.errors import RecalldError
from recalld_client.flows import Flow, T
from recalld_client.messages import (
    INSTRUCTING_ROLES,
    Item,
    answers,
    is_from_model,
    is_only_text,
    is_question,
    role_of,
    text_of,
    without_media,
)

# These four keep a recall within the server's default limits.
QUERY_CHARS = 8_000
MOST_SKIPPED = 10_000
PROMPT_TEXTS = 1_000
PROMPT_CHARS = 500_000
SET_BY_THE_CONVERSATION = {"user_id", "case_id", "session_id", "exchange_id", "idempotency_key"}

logger = logging.getLogger("recalld_client")


@cache
def warn_once(message: str) -> None:
    logger.warning("%s", message)


def check_options(options: Mapping[str, Any]) -> None:
    if unknown := options.keys() - (shapes.RecallOptions.__annotations__.keys() - SET_BY_THE_CONVERSATION):
        raise TypeError(f"{min(unknown)!r} is not an option that can be given to each recall.")


@dataclass(frozen=True)
class Context:
    """This text belongs at the start of the user's message, which is at the index `at`.

    There, stored text does not get the authority of a system message, and the prompt's start stays cached.
    """

    text: str
    at: int


class Exchanges:
    """This follows one conversation's calls of a model. Trouble with recalld is logged, and never raised."""

    def __init__(
        self, conversation: Conversation | AsyncConversation, options: Mapping[str, Any], timeout: float
    ) -> None:
        check_options(options)
        self.conversation, self.timeout, self._options = conversation, timeout, options
        self._open_question: tuple[int, str] | None = None
        self._context: str | None = None
        self._last_reply = ""

    @property
    def is_open(self) -> bool:
        """Return whether a question still waits for its answer."""
        return self._open_question is not None

    def run(self, flow: Flow[T]) -> T:
        if isinstance(self.conversation, AsyncConversation):
            raise TypeError("A blocking call needs a conversation of Recalld, not of AsyncRecalld.")
        return self.conversation._run(flow)

    async def run_async(self, flow: Flow[T]) -> T:
        if isinstance(self.conversation, AsyncConversation):
            return await self.conversation._run(flow)
        return await anyio.to_thread.run_sync(partial(self.run, flow))

    def recall(self, prompt: Sequence[Item], *, continues_session: bool = False) -> Flow[Context | None]:
        """Recall for the prompt's last question.

        `continues_session` says that the provider holds the earlier turns, and adds them to the prompt.
        """
        at = max((at for at, item in enumerate(prompt) if is_question(item)), default=None)
        if at is None:
            return None
        question = (at, text_of(prompt[at]))
        # The steps of a tool call, and any retry, serve the same question. A second recall would look like a
        # rephrase.
        if question != self._open_question:
            self.conversation.new_exchange()
            skipped = {"skip_recent": MOST_SKIPPED} if continues_session else {}
            # The question is among the texts only if an earlier request has recorded it.
            known = prompt if any(map(is_from_model, prompt[at:])) else prompt[:at]
            self._context = yield from self._ask(question[1], {"in_prompt": _latest_texts(known), **skipped})
            self._open_question = question
        return Context(self._context, at) if self._context else None

    def record(self, prompt: Sequence[Item], reply: Sequence[Item]) -> None:
        """Record a reply, with the messages that came after the model's previous reply."""
        said, reply = [item for item in prompt if role_of(item) not in INSTRUCTING_ROLES], list(reply)
        if said and self._is_prefill(said[-1]):
            reply = _after_prefill(text_of(said.pop()), reply)
        recorded = max((at for at, item in enumerate(said) if is_from_model(item)), default=-1) + 1
        self.record_items([*said[recorded:], *reply])
        self._last_reply = "".join(map(text_of, reply))

    def record_items(self, items: Sequence[Item]) -> None:
        try:
            self.conversation._record_later(without_media(list(items)))
        # The reply has been paid for, and must still reach the caller.
        except (TypeError, ValueError) as error:
            logger.error("This exchange is not recorded. %s", error)
        if answers(items):
            self._open_question = self._context = None

    def _is_prefill(self, last: Item) -> bool:
        """Return whether the caller wrote the reply's start. A reply that is continued is no prefill."""
        continued = self._last_reply.strip() and text_of(last).strip().endswith(self._last_reply.strip())
        return role_of(last) == "assistant" and is_only_text(last) and "id" not in last and not continued

    def _ask(self, question: str, skipped: Mapping[str, Any]) -> Flow[str | None]:
        if not question.strip():
            return None
        try:
            answer = yield from self.conversation._recall_in_haste(
                question.strip()[-QUERY_CHARS:], {**skipped, **self._options}, self.timeout
            )
        except RecalldError as error:
            logger.warning("Answering without memory. %s", error)
            return None
        return answer["context"]


def _latest_texts(prompt: Sequence[Item]) -> list[str]:
    texts: list[str] = []
    room = PROMPT_CHARS
    for item in reversed(prompt):
        if (is_question(item) or is_from_model(item)) and 0 < len(text := text_of(item)) <= room:
            texts.append(text)
            room -= len(text)
    return texts[:PROMPT_TEXTS]


def _after_prefill(prefill: str, reply: list[Item]) -> list[Item]:
    """Return the reply with its prefill in front, unless the provider has repeated the prefill itself."""
    for at, item in enumerate(reply):
        if role_of(item) == "assistant" and not text_of(item).startswith(prefill):
            content = item.get("content") or ""
            if isinstance(content, str):
                content = prefill + content
            elif isinstance(content[0], dict) and "text" in content[0]:
                content = [{**content[0], "text": prefill + content[0]["text"]}, *content[1:]]
            else:
                content = [{"type": "text", "text": prefill}, *content]
            return [*reply[:at], {**item, "content": content}, *reply[at + 1 :]]
    return reply
