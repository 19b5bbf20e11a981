"""Use file locks to tell whether the embedded server is running and who is using it.

The kernel releases a lock when its holder dies, so unlike a pid file a lock is still accurate after `kill -9`
or a power cut. `lease` also runs this file as a script, so it imports only the standard library.
"""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CONTROL = "control.lock"  # A process holds this lock while it joins, starts or stops the server.
USERS = "users.lock"  # Every process that uses the server shares this lock.
RUNNING = "running.lock"  # Every Postgres process inherits this lock.


@contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Hold a lock for the block, and beyond it in any child that is handed the descriptor."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, mode)
        yield descriptor
    finally:
        os.close(descriptor)


def has_processes(folder: Path) -> bool:
    """Return whether any process of the server is alive. Call this only while holding `CONTROL`."""
    try:
        with locked(folder / RUNNING, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


@contextmanager
def lease(folder: Path) -> Iterator[None]:
    """Count this process as a user of the server during the block. The last user to leave stops the server.

    A small helper process does the leaving, so that it happens even if this process is killed.
    """
    with locked(folder / CONTROL), locked(folder / USERS, fcntl.LOCK_SH) as share:
        sentinel = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(folder), str(share)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[share],
            start_new_session=True,
        )
    try:
        yield
    finally:
        sentinel.communicate(b"\n")


def _leave(folder: Path, share: int) -> None:
    with locked(folder / CONTROL):
        try:
            fcntl.flock(share, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pass
        else:
            _stop(folder)
        fcntl.flock(share, fcntl.LOCK_UN)


def _stop(folder: Path) -> None:
    pid_file = folder / "postgres" / "postmaster.pid"
    while has_processes(folder):
        # The pid file is read on each pass, because a server that has only just started has none yet.
        with suppress(FileNotFoundError, ProcessLookupError, ValueError):
            if (pid := int(pid_file.read_text().partition("\n")[0])) > 0:
                os.kill(pid, signal.SIGINT)  # This signal asks Postgres for a "fast" shutdown.
        time.sleep(0.02)


if __name__ == "__main__":
    sys.stdin.readline()  # The read returns when the process that uses the server leaves or dies.
    _leave(Path(sys.argv[1]), int(sys.argv[2]))
