"""Decide how a local model uses the machine's cores, according to the kind of process that runs it.

The figures behind these choices are in docs/benchmarks.md.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from enum import Enum, auto
from typing import TypeVar

from recall.embedders.names import whole_setting

MAX_THREADS_FOR_A_TEXT = 4
MAX_THREADS = 8
NICENESS = 19
YIELD_SECONDS = 3.0
"""On a machine that is never idle, a worker waits at most this long for spare time, so its backlog drains."""

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")


class Duty(Enum):
    COMMAND = auto()
    """Each core embeds its own batch, which gives the highest throughput."""
    WORKER = auto()
    """Each core embeds its own batch, at a lower priority than the web processes and the database."""
    WEB = auto()
    """The cores work together on each text, which gives the lowest latency for a query."""


_duty = Duty.COMMAND


def take_on(duty: Duty) -> None:
    """Declare what this process is for. Call it before the process loads a model."""
    global _duty
    _duty = duty


class Cores:
    def __init__(self) -> None:
        shared = _duty is Duty.WEB
        most = MAX_THREADS_FOR_A_TEXT if shared else MAX_THREADS
        threads = whole_setting("RECALLD_EMBEDDER_THREADS", min(most, usable_cores()))
        self.threads_for_a_batch = threads if shared else 1
        self._yields = _duty is Duty.WORKER
        initializer = _give_way if self._yields else None
        self._pool = None if shared else ThreadPoolExecutor(threads, "embedder", initializer)

    def map(self, run: Callable[[_Batch], _Result], batches: Sequence[_Batch]) -> list[_Result]:
        if self._pool is None or len(batches) == 1:
            return list(map(run, batches))
        futures = [self._pool.submit(run, batch) for batch in batches]
        try:
            wait(futures, timeout=YIELD_SECONDS if self._yields else None)
            # This thread still has its normal priority. It takes batches from the end until it meets the
            # pool.
            late = reversed(list(zip(futures, batches, strict=True)))
            return [run(batch) if future.cancel() else future.result() for future, batch in late][::-1]
        finally:
            for future in futures:
                future.cancel()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _give_way() -> None:
    """Lower the priority of this thread only, so that the thread with the database locks is not slowed."""
    if sys.platform == "linux":  # On other systems a priority applies to the whole process.
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), NICENESS)
