"""The threads on which Django runs. Each keeps one database connection, so they are the pool of those too."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from memory_project.server import metrics
from recalld_core.errors import Unavailable

STALL_SECONDS = 5
LONGEST_WAIT_SECONDS = 30

T = TypeVar("T")


class Threads:
    """Work waits for a thread while the queue moves, and is refused once it has stood still.

    Only the event loop calls this, so the counts need no lock.
    """

    def __init__(self, size: int, *, stall_seconds: float = STALL_SECONDS) -> None:
        self._size, self._stall_seconds = size, stall_seconds
        self._executor = ThreadPoolExecutor(size, thread_name_prefix="request")
        self._taken = 0
        self._moved_at = time.monotonic()

    async def run(self, work: Callable[[], T]) -> T:
        submitted = self._executor.submit(work)
        done = asyncio.wrap_future(submitted)
        self._taken += 1
        try:
            if self._taken > self._size:
                await self._queue(submitted, done)
            else:
                self._moved_at = time.monotonic()
            return await done
        finally:
            self._taken -= 1
            if not submitted.cancelled():
                self._moved_at = time.monotonic()

    async def _queue(self, submitted: Future[T], done: asyncio.Future[T]) -> None:
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        metrics.queued_requests.inc()
        while not (submitted.running() or submitted.done()):
            patience = min(self._moved_at + self._stall_seconds, deadline) - time.monotonic()
            if patience <= 0 and submitted.cancel():
                raise Unavailable("Every thread of the service is busy. Try again shortly.", code="busy")
            await asyncio.wait([done], timeout=max(patience, 0))
