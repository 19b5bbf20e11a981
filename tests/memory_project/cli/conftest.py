import shutil
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from memory_project.cli.postgres.embedded import OWNER, embedded_server
from memory_project.cli.postgres.locks import CONTROL, locked
from memory_project.cli.postgres.provisioning import connect


@pytest.fixture
def data_dir(monkeypatch):
    """A data folder of the test's own, in an environment that names no database."""
    # Not under tmp_path: pytest keeps those, and a cluster is large.
    folder = Path(tempfile.mkdtemp(prefix="recalld-"))
    monkeypatch.setenv("RECALLD_DATA_DIR", str(folder))
    monkeypatch.setenv("DATABASE_URL", "")
    monkeypatch.setenv("RECALLD_OWNER_DATABASE_URL", "")
    yield folder
    with locked(folder / CONTROL):  # whoever is stopping the server would make its lock files again
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def outside_postgres():
    """A server as others run them, on TCP and with passwords. Gives the superuser's URL for a database."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="recalld-") as folder:
        with embedded_server(Path(folder)) as server, connect(server.url(OWNER, "postgres")) as connection:
            connection.execute("CREATE ROLE admin SUPERUSER LOGIN PASSWORD 'p@ss/word'")
            connection.execute("ALTER SYSTEM SET listen_addresses = '127.0.0.1'")
            connection.execute(f"ALTER SYSTEM SET port = {port}")
        (server.cluster / "pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
        with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
            patch.setattr("memory_project.cli.postgres.embedded.PORT", port)
            stack.enter_context(embedded_server(Path(folder)))
            patch.undo()
            yield (
                lambda database, login="admin:p%40ss%2Fword": (
                    f"postgresql://{login}@127.0.0.1:{port}/{database}"
                )
            )


@pytest.fixture
def chosen_tenant(tenant, monkeypatch):
    monkeypatch.setenv("RECALLD_TENANT", tenant.name)
