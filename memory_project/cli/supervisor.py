"""Keep child processes running for exactly as long as this process runs."""

import logging
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from memory_project.environment import env

GRACE_SECONDS: int = env.int("RECALLD_GRACE_SECONDS", 8)
"""How long children get to stop. The default is under the ten seconds that container engines allow.

A job that is cut short is resumed later.
"""
STEADY_SECONDS = 60  # A child that ran for this long is restarted without a pause.
LONGEST_PAUSE_SECONDS = 30

logger = logging.getLogger(__name__)


@dataclass
class Child:
    """A `recalld` command, in a process group of its own."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    descriptors: Sequence[int] = ()
    _process: subprocess.Popen[bytes] = field(init=False)
    _lifeline: subprocess.Popen[bytes] = field(init=False)
    _started_at: float = 0.0
    _pause: float = 0.0
    _restart_at: float | None = None

    @property
    def name(self) -> str:
        return self.arguments[0]

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def start(self) -> None:
        # The shell leads the group, and kills all of it when its pipe closes. The kernel closes the pipe
        # however this process ends, so not even `kill -9` leaves a child or a grandchild behind.
        self._lifeline = subprocess.Popen(
            ["/bin/sh", "-c", "read -r _; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "memory_project", *self.arguments],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            pass_fds=self.descriptors,
            process_group=self._lifeline.pid,
        )
        self._started_at, self._restart_at = time.monotonic(), None

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def end(self, *, within: float = 0) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(within)
        if self._lifeline.returncode is None:
            self._lifeline.communicate()
        self._process.kill()
        self._process.wait()

    def keep_alive(self) -> None:
        """Restart the child if it has ended.

        The pause grows each time that the child fails soon after starting.
        """
        now = time.monotonic()
        if self._restart_at is None and self.has_ended:
            self.end()
            steady = now - self._started_at > STEADY_SECONDS
            self._pause = 0 if steady else min(2 * self._pause + 0.25, LONGEST_PAUSE_SECONDS)
            self._restart_at = now + self._pause
            logger.warning("The %s process ended (%s). Restarting it.", self.name, self._process.returncode)
        if self._restart_at is not None and now >= self._restart_at:
            self.start()


@contextmanager
def running(children: Sequence[Child]) -> Iterator[None]:
    """Run the children during the block. Ctrl-C or SIGTERM ends the block and stops them gracefully."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for child in children:
        child.start()
    try:
        yield
    except KeyboardInterrupt:
        logger.warning("Stopping.")
    finally:
        stop(children)


def stop(children: Sequence[Child]) -> None:
    for child in children:
        child.ask_to_stop()
    deadline = time.monotonic() + GRACE_SECONDS
    for child in children:
        child.end(within=max(0, deadline - time.monotonic()))
