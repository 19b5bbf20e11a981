"""Real processes. They are slow to start, so each test tells a whole story."""

import json
import re
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.client import HTTPException

import httpx
import psutil
import pytest

from harness.service import (
    CHECKOUT,
    RECALLD,
    Client,
    RequestFailed,
    environment_for,
    postmaster,
    start_service,
)
from memory_project.cli.postgres.provisioning import connect
from tests.memory_project.cli.running import recalld
from tests.service import eventually, has_ended

ONE_WORKER = {"RECALLD_WORKERS": "1"}


def printed(service, label):
    return eventually(lambda: re.search(rf"{label} +(\S+)\n(?s:.*)/v1/recall", service.log.read_text()))[1]


def run_printed_curl_lines(service):
    """As curl would, which need not be installed."""
    for line in re.findall(r"curl .*", service.log.read_text()):
        _, url, _, authorization, _, content_type, _, body = shlex.split(line)
        headers = dict(header.split(": ") for header in (authorization, content_type))
        answer = httpx.post(url, headers=headers, content=body, timeout=60).raise_for_status()
    return answer.json()


def signs_in(service, username, password):
    with httpx.Client(base_url=service.url, timeout=60) as browser:
        page = browser.get("/admin/system/", follow_redirects=True)
        form = {
            "username": username,
            "password": password,
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
        }
        return browser.post(page.url, data=form).is_redirect


def write_until_it_fails(client, acknowledged):
    with suppress(OSError, HTTPException, RequestFailed):
        while True:
            text = f"Parcel number {len(acknowledged)} has left the depot."
            client.post(
                "/v1/sources", {"text": text, "collection": "parcels", "wait": len(acknowledged) % 2 == 0}
            )
            acknowledged.append(text)


def child(service, name):
    return next(each for each in psutil.Process(service.process.pid).children() if name in each.cmdline())


def test_a_first_run_works_as_printed_and_kill_9_loses_no_acknowledged_write(data_dir):
    with start_service(data_dir=data_dir, env=ONE_WORKER) as service:
        api_key = printed(service, "API key")
        assert "Refunds are paid" in run_printed_curl_lines(service)["context"]
        assert signs_in(service, printed(service, "Username"), printed(service, "Password"))
        assert child(service, "web").environ()["RECALLD_OWNER_DATABASE_URL"] == ""

        acknowledged = []
        client = Client(service.url, api_key=api_key)
        writer = threading.Thread(target=write_until_it_fails, args=(client, acknowledged))
        writer.start()
        eventually(lambda: len(acknowledged) >= 10)
        everyone, postgres = service.processes(), postmaster(data_dir)
        for process in (postgres, *postgres.children(), service.process):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        eventually(lambda: all(map(has_ended, everyone)))
        writer.join()

    with start_service(data_dir=data_dir, env=ONE_WORKER) as service:
        assert "not properly shut down" in (data_dir / "postgres.log").read_text()
        # A slice that was cut short waits out its lease, which is longer than a test should.
        service.command("dbshell", "-c", "UPDATE tenants_job SET run_after = now()")
        client = Client(service.url, api_key=api_key)
        assert client.wait_until_indexed(timeout=120)["failed"] == 0
        asked = {"query": "parcel", "collections": ["parcels"], "top_k": 100, "threshold": -1}
        assert {result["text"] for result in client.post("/v1/recall", asked)["results"]} >= set(acknowledged)
        assert "API key" not in service.log.read_text()

        casualties = [child(service, "web"), postmaster(data_dir)]
        for process in casualties:
            process.kill()
        assert eventually(lambda: is_ready(service.url))
        everyone = service.processes()

    assert service.process.returncode == 0
    eventually(lambda: all(map(has_ended, everyone)))


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/readyz", timeout=60).is_success


def test_a_busy_port_is_one_sentence():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = recalld("serve", "--port", port, status=1)

    assert result.stderr == f"Error: Port {port} is in use. Choose another with --port.\n"


@pytest.fixture
def start(data_dir):
    with ExitStack() as stack:

        def start(*arguments, **settings):
            environment = {**environment_for(data_dir), **ONE_WORKER, **settings}
            process = subprocess.Popen(
                [*RECALLD, *arguments],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        yield start


def test_migrate_web_and_worker_run_apart_on_an_outside_postgres(outside_postgres, start, data_dir):
    with connect(outside_postgres("postgres")) as admin:  # as the manual has it: no superuser among the two
        admin.execute("CREATE ROLE parts_owner LOGIN PASSWORD 'one'")
        admin.execute("CREATE ROLE parts_service LOGIN PASSWORD 'two'")
        admin.execute("CREATE DATABASE parts OWNER parts_owner")
    with connect(outside_postgres("parts")) as admin:
        admin.execute("CREATE EXTENSION vector")
    service = {"DATABASE_URL": outside_postgres("parts", "parts_service:two")}
    owner = {**service, "RECALLD_OWNER_DATABASE_URL": outside_postgres("parts", "parts_owner:one")}
    migration = start("migrate", **owner)
    assert "Applying" in migration.communicate()[0]
    assert migration.returncode == 0

    web, worker = start("web", "--port", "0", **service), start("worker", **service)
    created = json.loads(start("tenant", "create", "acme", "--json", **service).communicate()[0])
    url = next(line for line in web.stdout if "Listening" in line).split()[-1]
    client = Client(url, api_key=created["api_key"])

    # Sent in chunks, with no length, as some HTTP clients send every body.
    pieces = iter([b'{"text": "The lift is out ', b'of order.", "wait": false}'])
    headers = {"Authorization": f"Bearer {client.api_key}", "Content-Type": "application/json"}
    assert httpx.post(f"{url}/v1/sources", headers=headers, content=pieces, timeout=60).status_code == 202
    client.wait_until_indexed(timeout=120)
    assert "The lift is out of order." in client.post("/v1/recall", {"query": "broken elevator"})["context"]

    for oversized in (b" " * 70_000_000, iter([b" " * 1_000_000] * 70)):
        assert (
            httpx.post(f"{url}/v1/sources", headers=headers, content=oversized, timeout=60).status_code == 413
        )
    worker.terminate()
    assert worker.wait() == 0
    assert not (data_dir / "postgres").exists()


def test_manage_py_runs_on_the_same_database(tenant):
    script = f"from tenants.models import Tenant; print(Tenant.objects.get(id='{tenant.id}').name)"

    output = subprocess.check_output(
        [sys.executable, CHECKOUT / "manage.py", "shell", "-c", script], text=True
    )

    assert output.split()[-1] == tenant.name
