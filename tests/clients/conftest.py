"""One real HTTP server for all these tests: the service's own application, in this process."""

import socket
import threading

import pytest
import uvicorn

from recalld_client import Recalld
from tests.clients.loopback import Gate, Model, secret_of, serving
from tests.service import eventually


@pytest.fixture(scope="session")
def url(database):
    server = uvicorn.Server(
        uvicorn.Config("memory_project.asgi:application", log_config=None, lifespan="off")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        eventually(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def memory(url, app):
    with Recalld(url, api_key=secret_of(app)) as client:
        yield client


@pytest.fixture
def gate(url):
    with serving(Gate(url)) as gate:
        yield gate
        gate.open.set()


@pytest.fixture
def model():
    with serving(Model()) as model:
        yield model


@pytest.fixture
def dead_url():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
