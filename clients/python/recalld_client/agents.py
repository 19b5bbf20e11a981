"""Keep a session of the OpenAI Agents SDK in recalld. This module needs the `agents` extra.

session = RecalldSession(memory.conversation(user_id="u1", session_id="s1"))
await Runner.run(agent, "Hello", session=session, run_config=session.run_config())
"""

import json
import logging
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Unpack
from uuid import uuid4

from agents import RunConfig
from agents.memory import SessionABC
from agents.run import CallModelData, ModelInputData

from recalld_client import shapes
from recalld_client.conversation import AsyncConversation, Conversation, in_use
from recalld_client.errors import RecalldError
from recalld_client.exchanges import Exchanges, warn_once
from recalld_client.flows import Flow
from recalld_client.messages import LEFT_OUT, Item, answers, with_text_first
from recalld_client.operations import Flows
from recalld_client.wire import plain

OUR_FIELDS = ("user_id", "case_id", "session_id", "external_id", "recall_ids")
HISTORY_SECONDS = 10
"""A model can do without a recall more easily than without its history, so that is waited for longer."""
MEDIA_PARTS = ("input_image", "input_file", "input_audio")

logger = logging.getLogger("recalld_client")


class RecalldSession(SessionABC):
    """This session's items are the turns of a conversation, so later sessions can recall them."""

    def __init__(
        self,
        conversation: Conversation | AsyncConversation,
        *,
        recall_timeout: float = 2,
        **options: Unpack[shapes.RecallOptions],
    ) -> None:
        self.session_id = str(conversation.session_id)
        self._conversation = conversation
        self._exchanges = Exchanges(conversation, options, recall_timeout)
        self._recalls = False
        self._known: dict[str, Item] = {}
        """The history as it was last read or added to, by `external_id`. Its items still have their media."""

    def run_config(self, **settings: Any) -> RunConfig:
        """Return a `RunConfig` under which each call of the model gets what is recalled."""
        return RunConfig(call_model_input_filter=self.add_context, **settings)

    async def add_context(self, call: CallModelData[Any]) -> ModelInputData:
        """Put the context in the model's input. The SDK stores nothing that such a filter adds."""
        self._recalls = True
        items: list[Any] = list(call.model_data.input)
        if context := await self._exchanges.run_async(self._exchanges.recall(items)):
            content = with_text_first(items[context.at]["content"], context.text, part_type="input_text")
            items[context.at] = {**items[context.at], "content": content}
        return replace(call.model_data, input=items)

    async def get_items(self, limit: int | None = None) -> list[Any]:
        await self._exchanges.run_async(self._read_history())
        items = json.loads(json.dumps(list(self._known.values())))
        return list(items if limit is None else items[max(len(items) - limit, 0) :])

    async def add_items(self, items: list[Any]) -> None:
        added = {str(uuid4()): item for item in json.loads(json.dumps(items, default=plain))}
        if not self._recalls and answers(list(added.values())):
            warn_once(
                "This session is recorded, but nothing is recalled: pass run_config=session.run_config()."
            )
        self._known |= added
        self._exchanges.record_items([{**item, "external_id": key} for key, item in added.items()])

    async def pop_item(self) -> Any:
        """Withdraw the latest item, and return it."""
        return await self._exchanges.run_async(self._pop())

    async def clear_session(self) -> None:
        """Withdraw the session's turns. They stay in recalld's history."""
        await self._exchanges.run_async(self._clear())

    def _read_history(self) -> Flow[None]:
        """Read the history again. While recalld is down, the session goes on with what it knows."""
        conversation, seconds = self._conversation, max(self._exchanges.timeout, HISTORY_SECONDS)
        all_sent = yield partial(conversation._recorder.flush_session, conversation.session_id, seconds)
        try:
            sources = yield from self._turns(Flows(replace(conversation._wire, timeout=seconds, retries=0)))
        except RecalldError as error:
            logger.warning("Going on without the session's stored history. %s", error)
            return
        stored = {_key(source): self._known.get(_key(source)) or _item(source) for source in sources}
        stored |= {_key(source): _item(source) for source in sources if source["version"] > 1}
        kept = set(map(_key, in_use(sources)))
        unsent = {} if all_sent else {key: item for key, item in self._known.items() if key not in stored}
        keys = list(stored)
        # The API refuses a reasoning item that has lost the item after it.
        orphans = {
            key
            for key, following in pairwise(keys)
            if stored[key].get("type") == "reasoning" and following not in kept
        }
        self._known = {key: stored[key] for key in keys if key in kept and key not in orphans} | unsent

    def _turns(self, api: Flows) -> Flow[list[shapes.Source]]:
        return api.list_sources(**self._conversation._placing, kind="turn", limit=1000)

    def _pop(self) -> Flow[Item | None]:
        yield self._conversation._recorder.flush
        sources = in_use((yield from self._turns(self._conversation._api)))
        if not sources:
            return None
        yield from self._conversation._api.withdraw_source(sources[-1]["id"])
        return self._known.pop(_key(sources[-1]), None) or _item(sources[-1])

    def _clear(self) -> Flow[None]:
        yield from self._conversation._clear(session_only=True, erase=False)
        self._known = {}


def _key(source: shapes.Source) -> str:
    return source["external_id"] or source["id"]


def _item(source: shapes.Source) -> Item:
    """Return a stored turn as the model can take it, with a note where its media were."""
    turn = source["turn"] or {}
    return {
        name: _replayable(value)
        for name, value in turn.items()
        if name not in OUR_FIELDS and value != LEFT_OUT
    }


def _replayable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_replayable, value))
    if not isinstance(value, dict):
        return value
    if value.get("type") in MEDIA_PARTS and LEFT_OUT in json.dumps(value):
        return {"type": "input_text", "text": LEFT_OUT}
    return {name: _replayable(inner) for name, inner in value.items() if name == "text" or inner != LEFT_OUT}
