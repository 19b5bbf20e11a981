"""The embedded server: one cluster in the data folder, reached through a socket inside it."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import click
from psycopg import pq

from memory_project.cli.postgres import locks
from memory_project.cli.postgres.programs import find_programs, major_version

OWNER = "recalld_owner"
SERVICE = "recalld_service"
DATABASE = "recalld"
# The port only names the socket. It is given so that a PGPORT in the environment cannot mislead a client.
PORT = 5432
LONGEST_SOCKET_FOLDER = 85  # A socket's whole path can have only about 100 bytes.
START_SECONDS = 300  # Recovery after a crash can be slow.

CONFIGURATION = f"""
# Set by recalld. The folder is private, so the socket in it is too.
listen_addresses = ''
port = {PORT}
unix_socket_directories = '.'
timezone = 'UTC'
log_timezone = 'UTC'
max_connections = 200
shared_buffers = 256MB
random_page_cost = 1.1
jit = off
# Failed statements and their details hold memory text, which erasure could not reach in a log.
log_min_error_statement = panic
log_error_verbosity = terse
log_min_messages = log
log_checkpoints = off
"""


@dataclass(frozen=True)
class EmbeddedServer:
    folder: Path
    socket_folder: Path

    @property
    def cluster(self) -> Path:
        return self.folder / "postgres"

    @property
    def log(self) -> Path:
        return self.folder / "postgres.log"

    def url(self, role: str, database: str = DATABASE) -> str:
        return f"postgresql://{role}@/{database}?host={quote(str(self.socket_folder))}&port={PORT}"

    def programs(self) -> Path:
        recorded = self.cluster / "PG_VERSION"
        return find_programs(int(recorded.read_text()) if recorded.exists() else None)

    def is_running(self) -> bool:
        with locks.locked(self.folder / locks.CONTROL):
            return locks.has_processes(self.folder)

    def ensure_running(self) -> None:
        """Return once the server takes connections, creating or starting it if need be."""
        with locks.locked(self.folder / locks.CONTROL):
            if not self.cluster.exists():
                self._create()
            started = False
            deadline = time.monotonic() + START_SECONDS
            while (answer := self._ping()) != pq.Ping.OK:
                gone = answer == pq.Ping.NO_RESPONSE and not locks.has_processes(self.folder)
                if (gone and started) or time.monotonic() > deadline:
                    raise self._failure("did not start")
                if gone:
                    self._start()
                    started = True
                time.sleep(0.02)

    def _ping(self) -> int:
        return pq.PGconn.ping(self.url(OWNER, "postgres").encode())

    def _create(self) -> None:
        programs = self.programs()
        # The folder is renamed once complete, so an interrupted first run leaves no partial cluster.
        draft = self.folder / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        if os.geteuid() == 0:
            account = _unprivileged_account()
            os.chown(draft, account.pw_uid, account.pw_gid)
        locale = ["--locale=C.UTF-8"]
        if major_version(programs) >= 17:
            locale = ["--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        self._run(
            programs / "initdb", f"--username={OWNER}", "--auth=trust", "--encoding=UTF8", *locale, on=draft
        )
        with (draft / "postgresql.conf").open("a") as configuration:
            configuration.write(CONFIGURATION)
            configuration.flush()
            os.fsync(configuration.fileno())
        draft.rename(self.cluster)

    def _start(self) -> None:
        programs = self.programs()
        # No process of the server is alive, but Postgres would believe these if their pid had been reused.
        for stale in ("postmaster.pid", f".s.PGSQL.{PORT}.lock"):
            (self.cluster / stale).unlink(missing_ok=True)
        with locks.locked(self.folder / locks.RUNNING) as running:
            self._run(
                programs / "pg_ctl", "start", "--no-wait", "--silent", on=self.cluster, inherit=(running,)
            )

    def _run(self, program: Path, *arguments: str, on: Path, inherit: tuple[int, ...] = ()) -> None:
        """Run a Postgres program on a cluster, as the cluster's owner."""
        as_root, owner = os.geteuid() == 0, on.stat()
        # The folders above may be closed to that owner. Entered before root is given up, and named
        # through /proc, the cluster is within reach all the same.
        path = "/proc/self/cwd" if as_root and sys.platform == "linux" else str(on)
        inherited = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        with self.log.open("a") as log:
            try:
                result = subprocess.run(
                    [program, *arguments],
                    cwd=on,
                    env={**inherited, "PGDATA": path, "HOME": path, "LC_ALL": "C"},
                    user=owner.st_uid if as_root else None,
                    group=owner.st_gid if as_root else None,
                    extra_groups=[] if as_root else None,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=inherit,
                    start_new_session=True,
                )
            except PermissionError as error:
                raise click.ClickException(
                    f"Postgres runs as user {owner.st_uid}, who may not run {program}. Set RECALLD_CACHE_DIR "
                    "or RECALLD_POSTGRES_BIN to a folder that every user can read."
                ) from error
        if result.returncode:
            raise self._failure(f"failed in {program.name}")

    def _failure(self, what: str) -> click.ClickException:
        ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])
        return click.ClickException(f"The embedded Postgres {what}. {self.log} ends:\n{ending}")


@contextmanager
def embedded_server(folder: Path) -> Iterator[EmbeddedServer]:
    """Join the server of a data folder, or start it. It stops when its last user has left."""
    with ExitStack() as stack:
        socket_folder = folder / "postgres"
        # libpq reads a comma as the start of another host.
        if len(bytes(socket_folder)) > LONGEST_SOCKET_FOLDER or "," in str(socket_folder):
            shortcut = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="recalld-", dir="/tmp")))
            (shortcut / "postgres").symlink_to(socket_folder)
            socket_folder = shortcut / "postgres"
        stack.enter_context(locks.lease(folder))
        server = EmbeddedServer(folder=folder, socket_folder=socket_folder)
        server.ensure_running()
        yield server


def _unprivileged_account() -> pwd.struct_passwd:
    """Return the account that runs Postgres when we are root, since Postgres refuses to run as root."""
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")
