"""Record turns in the background. Each client has one bounded queue, which one thread sends in order."""

import atexit
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from uuid import uuid4
from weakref import WeakSet

import httpx

from recalld_client.errors import Conflict, Forbidden, Invalid, NotQueued, RecalldError, TooLarge
from recalld_client.flows import Blocking
from recalld_client.operations import Operations
from recalld_client.wire import Wire, pause_after, plain

BATCH_TURNS = 50
BATCH_CHARS = 100_000  # The server would queue the indexing of a larger write.
IDLE_SECONDS = 30
PATIENCE_AT_EXIT = 5

logger = logging.getLogger("recalld_client")


@dataclass(frozen=True)
class Unrecorded:
    """The client gave up on these turns. `add_turns(turns, idempotency_key=idempotency_key)` resends them."""

    turns: list[dict[str, Any]]
    error: Exception
    idempotency_key: str
    """The turns were sent under this key. If no answer came, they may have been stored."""


@dataclass(frozen=True)
class _Queued:
    json: str
    """The turn is serialized when it is queued, because callers go on to change their messages."""
    user_id: object
    case_id: object
    session_id: object


class _Sender(Operations, Blocking):
    def __init__(self, wire: Wire, http_options: Mapping[str, Any]) -> None:
        self._wire, self._http = replace(wire, retries=0), httpx.Client(**http_options)

    def close(self) -> None:
        self._http.close()


class Recorder:
    def __init__(
        self,
        wire: Wire,
        *,
        http_options: Mapping[str, Any],
        size: int,
        patience: float,
        on_error: Callable[[Unrecorded], object] | None,
    ) -> None:
        self._wire, self._http_options = wire, http_options
        self._size, self._patience, self._on_error = size, patience, on_error
        self._closed = False
        self.start_afresh()
        _recorders.add(self)

    def start_afresh(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[_Queued] = deque()  # A turn stays in the queue until it is stored or reported.
        self._finished = 0
        self._thread: threading.Thread | None = None
        self._failing_since: float | None = None

    def put(self, turns: Iterable[Mapping[str, Any]]) -> None:
        """Queue turns without waiting. Turns that do not fit are reported as unrecorded."""
        items = [
            _Queued(json.dumps(turn, default=plain), *map(turn.get, ("user_id", "case_id", "session_id")))
            for turn in turns
        ]
        with self._changed:
            if not self._closed and len(self._queue) + len(items) <= self._size:
                self._queue.extend(items)
                if self._thread is None:
                    self._thread = threading.Thread(target=self._work, name="recalld-recorder", daemon=True)
                    self._thread.start()
                self._changed.notify_all()
                return
        cause = "The client is closed." if self._closed else f"The queue is full, at {self._size:,} turns."
        self._report(Unrecorded(_turns_of(items), NotQueued(cause), str(uuid4())))

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until every turn now in the queue is stored or reported. Return False if the time ran out."""
        # An `on_error` callback that flushed would wait for itself.
        if self._thread is threading.current_thread():
            return False
        with self._changed:
            goal = self._finished + len(self._queue)
            return self._changed.wait_for(lambda: self._finished >= goal, timeout)

    def flush_session(self, session_id: object, timeout: float) -> bool:
        """Wait until a session has no turn queued. Return False on a timeout, or at once in an outage."""

        def is_sent() -> bool:
            return all(item.session_id != session_id for item in self._queue)

        with self._changed:
            self._changed.wait_for(lambda: self._failing_since is not None or is_sent(), timeout)
            return is_sent()

    def is_sending_other_sessions(self, *, user_id: object, case_id: object, session_id: object) -> bool:
        """Return whether this user's or case's other sessions have turns on the way.

        In an outage, none are.
        """
        with self._changed:
            return self._failing_since is None and any(
                item.session_id != session_id
                and (
                    (user_id is not None and item.user_id == user_id)
                    or (case_id is not None and item.case_id == case_id)
                )
                for item in self._queue
            )

    def close(self, patience: float | None = None) -> None:
        with self._changed:
            self._closed, thread = True, self._thread
            if patience is not None:
                self._patience = min(self._patience, patience)
            self._changed.notify_all()
        if thread and thread is not threading.current_thread():
            thread.join()

    def _work(self) -> None:
        with closing(_Sender(self._wire, self._http_options)) as sender:
            while batch := self._next_batch():
                self._deliver(sender, _turns_of(batch))
                with self._changed:
                    for _ in batch:
                        self._queue.popleft()
                    self._finished += len(batch)
                    self._changed.notify_all()

    def _next_batch(self) -> list[_Queued]:
        """Wait for the next batch.

        An empty batch ends the thread, so an idle client leaves nothing running.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed, IDLE_SECONDS)
            batch: list[_Queued] = []
            chars = 0
            for item in islice(self._queue, BATCH_TURNS):
                chars += len(item.json)
                if batch and chars > BATCH_CHARS:
                    break
                batch.append(item)
            if not batch:
                self._thread = self._failing_since = None
            return batch

    def _deliver(self, sender: _Sender, turns: list[dict[str, Any]]) -> None:
        key = str(uuid4())
        try:
            self._send(sender, turns, key)
        except Exception as error:  # Whatever the error, the thread must survive to send the other turns.
            if len(turns) > 1 and isinstance(error, Invalid | Forbidden | Conflict | TooLarge):
                # A batch is refused whole, and one bad turn must not take its neighbours with it.
                self._deliver(sender, turns[: len(turns) // 2])
                self._deliver(sender, turns[len(turns) // 2 :])
            else:
                self._report(Unrecorded(turns, error, key))

    def _send(self, sender: _Sender, turns: list[dict[str, Any]], key: str) -> None:
        """Send turns, and retry until the outage has lasted for `patience` seconds."""
        if self._closed and self._patience_left() <= 0:
            raise NotQueued("The client was closed while recalld was not answering.")
        failures = 0
        while True:
            try:
                sender.add_turns(turns, idempotency_key=key)
            except RecalldError as error:
                if not error.transient:
                    self._failing_since = None
                    raise
                if self._failing_since is None:
                    self._failing_since = time.monotonic()
                    logger.warning("Turns are waiting to be recorded. %s", error)
                if not self._wait_to_retry(pause_after(error, failures=failures)):
                    raise
                failures += 1
            else:
                self._failing_since = None
                return

    def _wait_to_retry(self, seconds: float) -> bool:
        retry_at = time.monotonic() + seconds
        with self._changed:
            while (left := self._patience_left()) > 0:
                if (seconds := retry_at - time.monotonic()) <= 0:
                    return True
                self._changed.wait(min(seconds, left))  # `close` may shorten the time that is left.
        return False

    def _patience_left(self) -> float:
        if self._failing_since is None:
            return float("inf")
        return self._failing_since + self._patience - time.monotonic()

    def _report(self, failure: Unrecorded) -> None:
        logger.error("Could not record %d turn(s). %s", len(failure.turns), failure.error)
        if self._on_error:
            try:
                self._on_error(failure)
            except Exception:
                logger.exception("The on_error callback failed.")


def _turns_of(items: Iterable[_Queued]) -> list[dict[str, Any]]:
    return [json.loads(item.json) for item in items]


_recorders: WeakSet[Recorder] = WeakSet()


@atexit.register
def _close_all() -> None:
    for recorder in list(_recorders):
        recorder.close(PATIENCE_AT_EXIT)


def _leave_queues_to_the_parent() -> None:
    """Empty the queues in a forked child, which has a copy of each queue but none of the threads."""
    for recorder in _recorders:
        recorder.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_queues_to_the_parent)
