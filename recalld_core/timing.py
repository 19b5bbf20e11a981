"""Measure how long each stage of a request takes, for the `Server-Timing` header."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_seconds: ContextVar[defaultdict[str, float] | None] = ContextVar("stages", default=None)


@contextmanager
def stopwatch() -> Iterator[dict[str, float]]:
    """Yield a dict that collects the seconds of each stage inside the block, and their `total` at the end."""
    seconds: defaultdict[str, float] = defaultdict(float)
    token = _seconds.set(seconds)
    try:
        with stage("total"):
            yield seconds
    finally:
        _seconds.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    began = time.perf_counter()
    try:
        yield
    finally:
        if (seconds := _seconds.get()) is not None:
            seconds[name] += time.perf_counter() - began


def server_timing(seconds: dict[str, float]) -> str:
    return ", ".join(f"{name};dur={1000 * each:.2f}" for name, each in seconds.items())
