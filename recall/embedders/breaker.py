"""A circuit breaker keeps callers from waiting for a provider that is down or has asked for a pause."""

import threading
import time
from collections.abc import Callable

from recall.embedders.errors import EmbedderError, EmbedderMisconfigured, EmbedderUnavailable

FAILURES_TO_OPEN = 3
FIRST_PROBE_SECONDS, LONGEST_PROBE_SECONDS = 0.25, 3.0
# When nobody has called for this long, probing stops, and the next caller tries the provider itself.
FORGET_SECONDS = 60.0


class Breaker:
    """While the breaker is open, a background thread probes the provider, so that no caller has to wait."""

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probe = probe
        self._lock = threading.Lock()
        self._failures = 0
        self._cause: EmbedderError | None = None
        self._probing = False
        self._paused_until = self._last_asked = 0.0

    def check(self) -> None:
        self._last_asked = now = time.monotonic()
        if now < self._paused_until:
            raise EmbedderUnavailable("The embedder asked for a pause.", retry_after=self._paused_until - now)
        if isinstance(cause := self._cause, EmbedderMisconfigured):
            raise EmbedderMisconfigured(str(cause))
        if cause:
            raise EmbedderUnavailable(str(cause))

    def succeeded(self) -> None:
        with self._lock:
            self._failures, self._cause = 0, None

    def failed(self, error: EmbedderError) -> None:
        with self._lock:
            if isinstance(error, EmbedderUnavailable) and error.retry_after:
                self._paused_until = max(self._paused_until, time.monotonic() + error.retry_after)
            self._failures += 1
            if self._failures >= FAILURES_TO_OPEN:
                self._cause = error
                if not self._probing:
                    self._probing = True
                    threading.Thread(target=self._watch, name="embedder-probe", daemon=True).start()

    def _watch(self) -> None:
        pause = FIRST_PROBE_SECONDS
        while True:
            time.sleep(max(pause, self._paused_until - time.monotonic()))
            with self._lock:
                if self._cause is None or time.monotonic() > self._last_asked + FORGET_SECONDS:
                    self._cause, self._probing = None, False
                    return
            try:
                self._probe()
            except EmbedderError as error:
                self.failed(error)
                pause = min(2 * pause, LONGEST_PROBE_SECONDS)
            else:
                self.succeeded()
                pause = FIRST_PROBE_SECONDS
