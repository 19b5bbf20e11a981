"""A real Citus cluster and a real PgBouncer, from the builds that two variables name."""

import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import PGconn, Ping

from memory_project.cli.postgres import embedded
from memory_project.cli.postgres.provisioning import connect, connect_creating_database
from tests.service import eventually

CITUS_BIN = os.environ.get("RECALLD_TEST_CITUS_BIN")
PGBOUNCER = os.environ.get("RECALLD_TEST_PGBOUNCER")


@contextmanager
def open_folder():
    """Under root the servers run as another user, who must reach each other's sockets."""
    with tempfile.TemporaryDirectory(prefix="recalld-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@contextmanager
def citus_nodes():
    """A coordinator and two workers, each on a socket of its own."""
    with ExitStack() as stack:
        nodes = []
        for folder in [stack.enter_context(open_folder()) for _ in range(3)]:
            settings = f"""
                shared_preload_libraries = 'citus'
                citus.node_conninfo = 'sslmode=disable'
                citus.local_hostname = '{folder / "postgres"}'
            """
            with (
                patch.dict(os.environ, RECALLD_POSTGRES_BIN=CITUS_BIN),
                patch.object(embedded, "CONFIGURATION", embedded.CONFIGURATION + settings),
            ):
                nodes.append(stack.enter_context(embedded.embedded_server(folder)))
        yield nodes


def form_cluster(nodes, database):
    """As the manual has it. Gives the owner's URL."""
    for node in nodes:
        with connect_creating_database(node.url(embedded.OWNER, database)) as connection:
            connection.execute("CREATE EXTENSION citus")
    coordinator, *workers = nodes
    with connect(url := coordinator.url(embedded.OWNER, database)) as connection:
        connection.execute("SELECT citus_set_coordinator_host(%s, 5432)", [str(coordinator.socket_folder)])
        for worker in workers:
            connection.execute("SELECT citus_add_node(%s, 5432)", [str(worker.socket_folder)])
    return url


def pgbouncer_keeps_prepared_statements():
    version = subprocess.check_output([PGBOUNCER, "--version"], text=True).split()[1]
    return tuple(map(int, version.split(".")[:2])) >= (1, 21)


@contextmanager
def pgbouncer(*urls, pool_size):
    """In transaction mode, before the server of these URLs. Gives the URLs that lead through it."""
    logins = [conninfo_to_dict(url) for url in urls]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = [
        "[databases]",
        f"* = host={logins[0]['host']} port={logins[0]['port']}",
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        f"listen_port = {port}",
        "unix_socket_dir =",
        "auth_type = trust",
        "auth_file = users.txt",
        "pool_mode = transaction",
        f"default_pool_size = {pool_size}",
        "server_round_robin = 1",  # so that a client's next transaction is on another session
        "max_prepared_statements = 200" if pgbouncer_keeps_prepared_statements() else "",
    ]
    pooled = [f"postgresql://{login['user']}@127.0.0.1:{port}/{login['dbname']}" for login in logins]
    with open_folder() as folder:
        users = [f'"{login["user"]}" "{login.get("password", "")}"\n' for login in logins]
        for name, content in {"pgbouncer.ini": "\n".join(settings), "users.txt": "".join(users)}.items():
            (folder / name).write_text(content)
            (folder / name).chmod(0o644)
        user = None
        if os.geteuid() == 0:  # PgBouncer refuses root, so it runs as the server's user
            sockets = Path(logins[0]["host"])
            sockets.parent.chmod(0o711)
            user = sockets.stat().st_uid
        with subprocess.Popen([PGBOUNCER, "--quiet", "pgbouncer.ini"], cwd=folder, user=user) as process:
            try:
                eventually(lambda: PGconn.ping(pooled[0].encode()) == Ping.OK, seconds=20)
                yield pooled
            finally:
                process.kill()
