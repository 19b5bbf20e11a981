"""What the audit tests do again and again."""

import csv
import io

from django.utils import timezone

from recalld_core.db.roles import owner_connection
from tests.fixtures import Api, run_jobs

OLD = "Refunds are paid within 30 days."
NEW = "Refunds are paid within 14 days."
QUESTION = "when do I get my refund?"


def now():
    return timezone.now().isoformat()


def verdict_on(api, **body):
    return api.ok("POST", "/v1/ledger/verify", body)


def assert_sound(api):
    found = verdict_on(api)
    assert (found["ok"], found["first_bad_entry"], found["reason"]) == (True, None, None)


def erase(api, **subject):
    return api.ok("POST", "/v1/erasures", subject)


def answer(api, text, *recalls, **placing):
    """Record what the assistant said on the strength of these recalls."""
    turn = {"role": "assistant", "content": text, "recall_ids": [each["recall_id"] for each in recalls]}
    return api.say(turn, **placing)[0]


def give(api, recall, signal="helpful", **fields):
    return api.ok("POST", "/v1/feedback", {"recall_id": recall["recall_id"], "signal": signal, **fields})


def run_job(api, kind):
    job = api.ok("POST", "/v1/jobs", {"kind": kind})
    run_jobs(api.tenant)
    job = api.read(f"/v1/jobs/{job['id']}")
    assert job["status"] == "done", job
    return job


def sheet(api, path, **params):
    response = api.get(path, params={"format": "csv", **params})
    assert response.headers["Content-Type"] == "text/csv; charset=utf-8", response.text
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def as_database_owner(statement, params=None):
    with owner_connection().cursor() as cursor:
        cursor.execute(statement, params)
        return cursor.fetchall() if cursor.description else cursor.rowcount


def auditor_of(api):
    return Api(api.tenant, "auditor")


def upload(api, name, text, **fields):
    return (
        api.post("/v1/sources", files={"file": (name, text.encode())}, data=fields).raise_for_status().json()
    )
