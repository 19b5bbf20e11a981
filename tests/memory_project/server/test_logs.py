"""A marker stands for whatever a tenant wrote or asked. No log may hold it."""

import json
import logging
import uuid
from datetime import timedelta
from unittest.mock import patch

import pytest
from django.db import DataError, connection
from django.utils import timezone
from django_q.models import OrmQ, Schedule, Task
from django_q.tasks import async_task

from memory_project import worker
from memory_project.environment import data_dir
from memory_project.server import logs
from recalld_core import jobs
from tenants.roles import Actor
from tests.fixtures import problem
from tests.service import eventually

MARKER = "zebra" + "fish"  # in two halves, so that no line of source holds it


def choke_in_python(*arguments, **options):
    try:
        int(MARKER)
    except ValueError as error:
        raise KeyError(MARKER) from error


def choke_in_postgres(*arguments, **options):
    with connection.cursor() as cursor:
        cursor.execute("SELECT %s::uuid", [MARKER])


CHOKING = jobs.JobKind(name="choking", run_slice=choke_in_postgres)


def answers(logged, count):
    eventually(lambda: sum("status" in line for line in logged()) == count)
    return [line for line in logged() if "status" in line]


def test_the_access_log_names_the_route_and_the_caller_but_no_address_text_or_key(served, owner, logged):
    served.post("/v1/sources", json={"text": MARKER, "user_id": MARKER, "wait": False})
    served.get("/v1/answers", params={"q": MARKER}, headers={"X-Request-ID": MARKER, "User-Agent": MARKER})
    served.get(f"/v1/{MARKER}")
    served.get("/v1/stats", headers={"Authorization": f"Bearer {MARKER}"})

    lines = answers(logged, 4)

    assert [(line["route"], line["status"]) for line in lines] == [
        *(("/v1/sources", 202), ("/v1/answers", 200), ("other", 404), ("/v1/stats", 401))
    ]
    assert (lines[0]["tenant_id"], lines[0]["actor"]) == (str(owner.tenant.id), f"key:{owner.key.id}")
    assert MARKER not in json.dumps(logged())
    assert "rcd_" not in json.dumps(logged())


@pytest.mark.parametrize(
    ("choke", "types"),
    [
        (choke_in_python, ["KeyError", "ValueError"]),
        (choke_in_postgres, ["django.db.utils.DataError", "psycopg.errors.InvalidTextRepresentation"]),
    ],
)
def test_a_crash_is_logged_under_the_requests_id_by_its_types_and_frames(
    served, logged, monkeypatch, choke, types
):
    monkeypatch.setattr("recall.api.settings.StatsView.get", choke)
    proxys_id = uuid.uuid4().hex

    response = served.get("/v1/stats", headers={"X-Request-ID": proxys_id})

    problem(response, 500)
    answers(logged, 1)
    crash = next(line for line in logged() if "errors" in line)
    assert response.headers["X-Request-ID"] == crash["request_id"] == proxys_id
    assert [error["type"] for error in crash["errors"]] == types
    assert any(frame.endswith(choke.__name__) for frame in crash["errors"][0]["frames"])
    assert MARKER not in json.dumps(logged()) + response.text


def test_a_failed_job_is_logged_without_what_it_choked_on(tenant, logged):
    with patch.dict(jobs.KINDS, choking=CHOKING):
        job = jobs.enqueue(actor=Actor.system(tenant), kind="choking")
        jobs.run_next(tenant=tenant)
    job.delete()

    [line] = logged()
    assert line["errors"][-1]["cause"] == "22P02"
    assert MARKER not in json.dumps(line)


def test_a_failed_scheduled_task_is_logged_and_stored_without_what_it_choked_on(database, logged):
    Schedule.objects.update(next_run=timezone.now() + timedelta(hours=1))
    task_id = async_task("builtins.int", MARKER)

    worker.run_due_schedules()

    assert "Failed 'builtins.int'" in [line["message"] for line in logged()]
    assert MARKER not in json.dumps(logged())
    assert Task.objects.get(id=task_id).result == "ValueError"
    assert not OrmQ.objects.exists()


@pytest.mark.parametrize("as_json", [True, False])
def test_a_librarys_line_keeps_its_wording_and_loses_its_values(caplog, as_json):
    logging.getLogger("axes").warning("Locking out %s.", MARKER)
    logging.getLogger("mcp.server").warning(f"Could not read {MARKER}.")

    first, second = map(logs.Formatter(as_json=as_json).format, caplog.records)

    assert "Locking out [withheld]." in first
    assert "test_logs.py" in second
    assert MARKER not in first + second


def test_the_embedded_servers_own_log_quotes_no_failed_statement(database):
    log = data_dir() / "postgres.log"
    if not log.exists():
        pytest.skip("These tests run on an outside server.")
    with pytest.raises(DataError, match=MARKER):
        choke_in_postgres()
    with connection.cursor() as cursor:
        cursor.execute("DO $$ BEGIN RAISE LOG 'a later line'; END $$")

    eventually(lambda: "a later line" in log.read_text())
    assert MARKER not in log.read_text()
