"""A conversation recalls context for a chat, records what was said, and sends feedback."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypedDict, Unpack, cast
from uuid import uuid4

from recalld_client import shapes
from recalld_client.flows import Awaiting, Blocking, Flow, operation
from recalld_client.messages import answers, latest_reply
from recalld_client.operations import Flows
from recalld_client.recorder import Recorder
from recalld_client.wire import Id, Message, Wire, plain

RECALLS_OF_AN_ANSWER = 20
CATCH_UP_SECONDS = 1.0
PARTIES = ("user_id", "case_id")


class Binding(TypedDict, total=False):
    user_id: str | int | None
    case_id: str | int | None
    session_id: str | int | None
    """A new session is started by default. Give an earlier id to continue that session."""
    background: bool
    """If this is true, turns are recorded through the client's queue, and `record` does not wait."""


class BaseConversation:
    """This is one chat session. It is cheap to make, and holds no connection of its own."""

    def __init__(self, http: Any, wire: Wire, recorder: Recorder, binding: Binding) -> None:
        if unknown := binding.keys() - Binding.__annotations__.keys():
            raise TypeError(f"conversation() got an unexpected keyword argument {min(unknown)!r}")
        self._parties: dict[str, Any] = {
            name: value for name, value in binding.items() if name in PARTIES and value is not None
        }
        if not self._parties or any(not str(value).strip() for value in self._parties.values()):
            raise ValueError("A conversation needs a user_id or a case_id, and neither may be blank.")
        self._http, self._wire, self._recorder = http, wire, recorder
        self._api = Flows(wire)
        self._background = binding.get("background", False)
        self.user_id, self.case_id = binding.get("user_id"), binding.get("case_id")
        session_id = binding.get("session_id")
        self.session_id = str(uuid4()) if session_id is None else session_id
        self._placing = {**self._parties, "session_id": self.session_id}
        self._answered: list[str] = []
        self.new_exchange()

    @property
    def recall_ids(self) -> list[str]:
        """Return the recalls behind the latest answer.

        Keep them if its thumb will come in another request.
        """
        return self._answered or list(self._unanswered)[-1:]

    def new_exchange(self) -> None:
        """Keep the recalls made so far from being linked to the next answer.

        Recording an answer calls this.
        """
        self._exchange_id = str(uuid4())
        self._unanswered: deque[str] = deque(maxlen=RECALLS_OF_AN_ANSWER)

    @operation
    def recall(self, query: str, **options: Unpack[shapes.RecallOptions]) -> Flow[shapes.ExplainedAnswer]:
        """Recall from what this user and case may see. The next recorded answer is linked to this recall."""
        return self._recall(self._api, query, options)

    @operation
    def record(self, *messages: Message) -> Flow[None]:
        """Record chat messages, such as `{"role": "user", "content": "..."}` or an SDK's objects."""
        return self._record(messages)

    @operation
    def record_pair(self, /, prompt: str, response: str, **fields: Any) -> Flow[None]:
        """Record a question and its answer as one turn. `fields` are fields of a turn, such as `metadata`."""
        return self._record([{"prompt": prompt, "response": response, **fields}])

    @operation
    def thumb(self, *, up: bool, comment: str = "", recall_ids: Sequence[Id] | None = None) -> Flow[bool]:
        """Rate the latest answer. Return False, and send nothing, if the answer drew on no recall."""
        recall_ids = self.recall_ids if recall_ids is None else recall_ids
        for recall_id in recall_ids:
            yield from self._api.give_feedback(recall_id, "helpful" if up else "unhelpful", comment=comment)
        return bool(recall_ids)

    @operation
    def count(self, *, session_only: bool = False) -> Flow[int]:
        """Count the turns and documents in use for this user and case. Shared sources are not counted."""
        yield self._recorder.flush
        if session_only:
            return len(in_use((yield from self._api.list_sources(**self._placing, limit=1000))))
        return (yield from self._api.get_stats(**self._parties))["sources"]

    @operation
    def clear(self, *, session_only: bool = False, erase: bool = False) -> Flow[int]:
        """Withdraw the sources that `count` counts, and return their number. They can be restored.

        With `erase`, these sources and any withdrawn earlier are gone for good. That needs the erasure grant.
        """
        return self._clear(session_only=session_only, erase=erase)

    @operation
    def flush(self, timeout: float | None = None) -> Flow[bool]:
        """Wait until the client's background turns are stored or reported. Return False on a timeout."""
        return bool((yield partial(self._recorder.flush, timeout)))

    @operation
    def close(self) -> Flow[None]:
        """Flush the background turns. The client stays open."""
        yield self._recorder.flush

    def _clear(self, *, session_only: bool, erase: bool) -> Flow[int]:
        yield self._recorder.flush
        where = self._placing if session_only else self._parties
        sources = yield from self._api.list_sources(**where, limit=1000)
        if not erase:
            for source in in_use(sources):
                yield from self._api.withdraw_source(source["id"])
        elif len(where) == 1:  # Erasing a whole user or case also erases its recalls and signals.
            yield from self._api.erase(**where)
        else:
            for source in sources:
                yield from self._api.erase(source_id=source["id"])
        self._answered = []
        self.new_exchange()
        return len(in_use(sources))

    def _recall(self, api: Flows, query: str, options: Mapping[str, Any]) -> Flow[shapes.ExplainedAnswer]:
        if bound := options.keys() & {*PARTIES, "session_id"}:
            raise TypeError(f"A conversation's {min(bound)} is fixed when it is made.")
        # A new session should find what the previous session said a moment ago. Its own turns are in the
        # prompt.
        if self._recorder.is_sending_other_sessions(
            user_id=self.user_id, case_id=self.case_id, session_id=self.session_id
        ):
            yield partial(self._recorder.flush, CATCH_UP_SECONDS)
        fields: dict[str, Any] = {"exchange_id": self._exchange_id, **options, **self._placing}
        answer = yield from api.recall(query, **fields)
        self._unanswered.append(answer["recall_id"])
        return answer

    def _recall_in_haste(
        self, query: str, options: Mapping[str, Any], seconds: float
    ) -> Flow[shapes.ExplainedAnswer]:
        return self._recall(Flows(replace(self._wire, timeout=seconds, retries=0)), query, options)

    def _record(self, messages: Iterable[Message]) -> Flow[None]:
        if self._background:
            self._record_later(messages)
        elif turns := self._turns(messages):
            yield from self._api.add_turns(turns)
            self._note_answers(turns)

    def _record_later(self, messages: Iterable[Message]) -> None:
        turns = self._turns(messages)
        self._recorder.put(turns)
        self._note_answers(turns)

    def _turns(self, messages: Iterable[Message]) -> list[dict[str, Any]]:
        turns = [{**as_dict(message), **self._placing} for message in messages]
        if self._unanswered:
            for turn in latest_reply(turns):
                turn.setdefault("recall_ids", list(self._unanswered))
        return turns

    def _note_answers(self, turns: Sequence[Mapping[str, Any]]) -> None:
        for turn in answers(turns):
            # A thumb on an answer that drew on no recall must not go to the previous answer's recalls.
            self._answered = [str(recall_id) for recall_id in turn.get("recall_ids") or ()]
            self.new_exchange()


class Conversation(BaseConversation, Blocking):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncConversation(BaseConversation, Awaiting):
    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def as_dict(message: Message) -> dict[str, Any]:
    if not isinstance(message, Mapping) and not hasattr(message, "model_dump"):
        raise TypeError(
            'A message is a dict, such as {"role": "user", "content": "..."}, or an SDK\'s object.'
        )
    return cast("dict[str, Any]", plain(message))


def in_use(sources: Iterable[shapes.Source]) -> list[shapes.Source]:
    return [source for source in sources if source["state"] in ("active", "archived")]
