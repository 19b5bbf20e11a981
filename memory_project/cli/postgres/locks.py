"""Who is using the embedded server, and whether it runs, told by file locks.

The kernel drops a lock when its holder dies, so unlike a pid file it is still true after `kill -9` or a
power cut. This file is also run as a script, the sentinel of `lease`, so it imports only the standard
library.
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

CONTROL = "control.lock"  # held while a process joins, starts or stops the server
USERS = "users.lock"  # shared by every process that uses the server
RUNNING = "running.lock"  # inherited by every Postgres process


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
    """Whether any process of the server is alive. Ask only while holding `CONTROL`."""
    try:
        with locked(folder / RUNNING, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


@contextmanager
def lease(folder: Path) -> Iterator[None]:
    """Count as a user of the server for the block. The last user to leave stops it.

    The leaving is done by a small process of its own, so that it happens even when this one is killed.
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
        # Asked again each time round: a server that was only just started has no pid file yet.
        with suppress(FileNotFoundError, ProcessLookupError, ValueError):
            if (pid := int(pid_file.read_text().partition("\n")[0])) > 0:
                os.kill(pid, signal.SIGINT)  # Postgres's "fast" shutdown
        time.sleep(0.02)


if __name__ == "__main__":
    sys.stdin.readline()  # returns when the user says goodbye, or dies
    _leave(Path(sys.argv[1]), int(sys.argv[2]))
