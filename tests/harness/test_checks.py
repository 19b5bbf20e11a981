"""The fault suite's checks pass on an undisturbed run, and each fails once the evidence is doctored."""

import os
from copy import deepcopy
from dataclasses import replace

import httpx
import psycopg
import pytest

from harness.faults import checks
from harness.faults.caller import Caller, Unanswered, WrongAnswer
from harness.faults.driver import Driver
from harness.faults.record import Record
from memory_project.cli.database import OWNER_URL
from tests.audit.histories import as_database_owner
from tests.fixtures import Api, new_tenant, run_jobs

STORY = (
    "add_shared update add add_batch recall give_feedback erase_source erase_user "
    "add_turns add_batch recall give_feedback withdraw read_back score keep_checkpoint"
)


def new_driver():
    return Driver(Caller(Api(new_tenant())), number=7, seed=1)


@pytest.fixture(scope="module")
def evidence(database):
    driver = new_driver()
    tenant = driver.caller.client.tenant
    for operation in STORY.split():
        assert getattr(driver, operation)(), operation
        run_jobs(tenant)
    with psycopg.connect(os.environ[OWNER_URL], autocommit=True) as connection:
        yield checks.Evidence(
            record=Record.merged([driver.record]),
            database=connection,
            tenant_id=str(tenant.id),
            caller=driver.caller,
            log="",
        )


def test_an_undisturbed_run_has_no_faults(evidence):
    assert [fault for check in checks.CHECKS for fault in check(evidence)] == []


@pytest.mark.parametrize(
    ("check", "doctoring", "complaint"),
    [
        (checks.writes, "DELETE FROM recall_version WHERE {ours} AND number = 2", "Lost"),
        (checks.writes, "UPDATE recall_version SET number = 3 WHERE {ours} AND number = 2", "Lost"),
        (checks.index, "DELETE FROM recall_vector WHERE {ours}", "Lost: ('vector'"),
        (checks.index, "DELETE FROM recall_posting WHERE {ours}", "Lost: ('posting'"),
        (checks.index, "UPDATE recall_passage SET live = true WHERE {ours}", "Doubled"),
        (checks.receipts, "DELETE FROM recall_hit WHERE {ours} AND rank = 0", "Lost"),
        (checks.feedback, "DELETE FROM feedback_signal WHERE {ours}", "Lost"),
        (checks.erasures, "UPDATE audit_erasure SET status = 'queued' WHERE {ours}", "Lost"),
        (checks.erasures, "UPDATE recall_case SET title = 'Of {erased}' WHERE {ours}", "recall_case.title"),
        (checks.erasures, "UPDATE tenants_job SET params = '[\"{erased}\"]' WHERE {ours}", "job.params"),
        (checks.jobs, "UPDATE tenants_job SET status = 'running' WHERE {ours}", "not done"),
        (checks.jobs, "UPDATE recall_version SET status = 'pending' WHERE {ours}", "not ready"),
        (checks.jobs, "UPDATE recall_run SET stage = 'learn' WHERE {ours}", "Lost"),
        (checks.ledger, "DELETE FROM tenants_ledgerentry WHERE {ours} AND sequence > 5", "Not in the chain"),
    ],
)
def test_a_doctored_database_is_noticed(evidence, check, doctoring, complaint):
    ours = f"tenant_id = '{evidence.tenant_id}'"
    with evidence.database.transaction(force_rollback=True):
        assert evidence.database.execute(
            doctoring.format(ours=ours, erased=min(evidence.record.erased))
        ).rowcount

        assert complaint in " ".join(check(evidence))


@pytest.mark.parametrize(
    ("check", "doctor", "complaint"),
    [
        (checks.writes, lambda record: record.sources.pop(), "Doubled"),
        (checks.writes, lambda record: record.in_doubt.append({*record.sources.pop().texts, "?"}), "in part"),
        (checks.receipts, lambda record: record.recalls.pop(), "Doubled"),
        (checks.erasures, lambda record: record.erasure_ids.pop(), "Doubled"),
        (checks.erasures, lambda record: record.erased.add(record.sources[-1].user), "recall_enduser"),
        (checks.jobs, lambda record: record.scoring_ids.pop(), "Doubled"),
    ],
)
def test_a_doctored_record_is_noticed(evidence, check, doctor, complaint):
    record = deepcopy(evidence.record)
    doctor(record)

    assert complaint in " ".join(check(replace(evidence, record=record)))


def test_an_erased_marker_in_the_log_is_noticed(evidence):
    assert "in the log" in " ".join(checks.erasures(replace(evidence, log=min(evidence.record.erased))))


def test_a_lost_source_is_noticed_by_the_next_recall_and_by_the_ledger(evidence):
    driver = new_driver()
    tenant = driver.caller.client.tenant
    while not any(source.ready for source in driver.record.sources):
        driver.add()
    as_database_owner("DELETE FROM recall_source WHERE tenant_id = %s", [tenant.id])

    with pytest.raises(WrongAnswer, match=r"returned \[\]"):
        driver.read_back()
    assert "is bad" in " ".join(checks.ledger(replace(evidence, caller=driver.caller)))


def test_a_request_is_sent_again_under_its_key_after_a_503_but_a_500_is_a_fault(monkeypatch):
    monkeypatch.setattr("harness.faults.caller.PAUSE_SECONDS", 0)
    statuses, keys = [503, 204, 503, 500], []

    def answer(request):
        keys.append(request.headers["Idempotency-Key"])
        return httpx.Response(statuses.pop(0))

    caller = Caller(httpx.Client(transport=httpx.MockTransport(answer), base_url="http://localhost"))

    caller.post("/")
    with pytest.raises(Unanswered):
        caller.send("POST", "/", only_once=True)
    with pytest.raises(WrongAnswer, match="500"):
        caller.post("/")
    assert keys[0] == keys[1] != keys[2]
