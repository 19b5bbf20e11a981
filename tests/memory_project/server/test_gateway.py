import asyncio
import errno
import gc
import socket
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connections
from django.http import HttpResponse

from memory_project.server.threads import Threads
from recalld_core.errors import Unavailable
from tests.fixtures import limited, problem
from tests.service import eventually

JSON = {"Content-Type": "application/json"}


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


def test_a_queue_that_stands_still_is_refused_and_one_that_moves_is_served():
    async def story():
        threads, stuck = Threads(1, stall_seconds=0.3), threading.Event()
        first = asyncio.ensure_future(threads.run(stuck.wait))
        await asyncio.sleep(0)
        with pytest.raises(Unavailable):
            await threads.run(pytest.fail)
        stuck.set()
        await first
        return await asyncio.gather(*(threads.run(lambda: time.sleep(0.02)) for _ in range(25)))

    assert len(asyncio.run(story())) == 25


def test_a_process_whose_threads_are_all_taken_is_still_alive(served, monkeypatch):
    entered, released = threading.Event(), threading.Event()

    def linger(view, request):
        entered.set()
        released.wait(30)
        return HttpResponse()

    monkeypatch.setattr("recall.api.settings.StatsView.get", linger)
    with ThreadPoolExecutor() as pool:
        pool.submit(served.get, "/v1/stats")
        entered.wait(30)
        try:
            assert served.get("/healthz").status_code == 200
        finally:
            released.set()


def test_callers_who_stop_sending_or_reading_hold_no_thread(served):
    address = (served.base_url.host, served.base_url.port)
    bundle = b"GET /static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js HTTP/1.1\r\n\r\n"
    with socket.create_connection(address) as sender, socket.create_connection(address) as reader:
        sender.sendall(b"POST /admin/sign-in HTTP/1.1\r\nContent-Length: 100\r\n\r\nhalf")
        reader.sendall(bundle * 20)  # more than the sockets' buffers hold
        assert reader.recv(12) == b"HTTP/1.1 200"

        assert [served.get("/v1/stats").status_code for _ in range(25)] == [200] * 25


@pytest.mark.parametrize("sent", [b"", b"half"])
def test_a_body_that_falls_silent_is_given_up(served, monkeypatch, sent):
    monkeypatch.setattr("memory_project.server.bodies.SILENCE_SECONDS", 0.05)
    with socket.create_connection((served.base_url.host, served.base_url.port), timeout=10) as sender:
        sender.sendall(b"POST /v1/recall HTTP/1.1\r\nContent-Length: 100\r\n\r\n" + sent)

        assert sender.recv(12) == b"HTTP/1.1 400"


def test_a_body_is_held_to_the_limit_whether_or_not_it_declares_its_length(served):
    body = b'{"text": "A note.", "wait": false}'.ljust(2_000_000)
    with limited(body_bytes=len(body)):
        assert served.post("/v1/sources", content=iter([body]), headers=JSON).status_code == 202
        problem(served.post("/v1/sources", content=body + b" ", headers=JSON), 413)
        problem(served.post("/v1/sources", content=iter([body, b" "]), headers=JSON), 413)


def test_a_connection_that_postgres_ended_between_requests_costs_no_request(served, monkeypatch):
    def backend(view, request):
        with connections["default"].cursor() as cursor:
            cursor.execute("SELECT pg_backend_pid()")
            return HttpResponse(str(cursor.fetchone()[0]))

    monkeypatch.setattr("recall.api.settings.StatsView.get", backend)
    ended = served.get("/v1/stats").json()
    assert served.get("/v1/stats").json() == ended
    with connections["default"].cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 10000)", [ended])

    assert served.get("/v1/stats").raise_for_status().json() != ended


def test_a_large_request_is_not_kept_until_the_collector_happens_to_run(served, monkeypatch):
    requests = []

    def note(view, request):
        requests.append(weakref.ref(request))
        return HttpResponse()

    monkeypatch.setattr("recall.api.recall.RecallView.post", note)
    gc.disable()
    try:
        assert served.post("/v1/recall", content=b" " * 2_000_000, headers=JSON).status_code == 200
        eventually(lambda: requests[0]() is None, seconds=10)
    finally:
        gc.enable()


def test_a_large_body_on_a_full_disk_is_told_to_come_back(served, monkeypatch):
    monkeypatch.setattr("memory_project.server.bodies.TemporaryFile", raising(OSError(errno.ENOSPC, "full")))

    response = served.post("/v1/sources", content=b" " * 2_000_000, headers=JSON)

    assert problem(response, 503)["code"] == "disk_full"
    assert response.headers["Retry-After"]


def test_an_outage_outside_the_api_is_a_503_too(served, monkeypatch):
    monkeypatch.setattr("django.contrib.auth.get_user", raising(OperationalError()))

    response = served.get("/admin/system/")

    problem(response, 503)
    assert response.headers["Retry-After"]
