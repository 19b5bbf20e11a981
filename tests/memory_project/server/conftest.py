import json
import logging
import socket
import threading
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from django.utils.module_loading import import_string

from memory_project.server import logs
from memory_project.server.protocol import BoundedProtocol
from tests.service import eventually


@pytest.fixture
def served(owner):
    """The owner's client, over HTTP to a gateway in this process that has one thread."""
    gateway = import_string(
        "memory_project.server.gateway.Gateway"
    )  # Django is set up after this file is read
    with listening(gateway(threads=1)) as url, httpx.Client(base_url=url, headers=owner.headers) as client:
        yield client


@contextmanager
def listening(application):
    configuration = uvicorn.Config(
        application, http=BoundedProtocol, log_config=None, lifespan="off", access_log=False
    )
    server = uvicorn.Server(configuration)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        eventually(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def logged(caplog):
    """Gives the lines so far, as the service would have written them, with the access log on."""
    caplog.set_level(logging.INFO, "memory_project.requests")
    before = caplog.handler.formatter
    caplog.handler.setFormatter(logs.Formatter(as_json=True))
    yield lambda: [json.loads(line) for line in caplog.text.splitlines()]
    caplog.handler.setFormatter(before)
