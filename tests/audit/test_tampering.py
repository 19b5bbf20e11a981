"""The database's owner changes things behind the service's back."""

import json
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
import time_machine
from django.db import connections
from django.utils import timezone

from recalld_core.db.isolation import in_tenant
from recalld_core.db.roles import OWNER_ALIAS, tenant_tables
from recalld_core.ledger import entry_hash
from recalld_core.models import LedgerEntry
from tenants.tenants import clear_tenant
from tests.audit.histories import (
    NEW,
    OLD,
    QUESTION,
    answer,
    as_database_owner,
    assert_sound,
    erase,
    run_job,
    upload,
    verdict_on,
)
from tests.audit.independent_checker import first_bad_entry
from tests.fixtures import Api, at_once, new_tenant, problem, run_jobs
from tests.memory_project.cli.running import recalld, recalld_json

ENTRY = "tenants_ledgerentry"


@pytest.fixture(scope="module")
def scene(database):
    """A short history, and the sequences of its entries by name."""
    owner = Api(new_tenant())
    source = owner.add(OLD, external_id="refunds", metadata={"é": [1.0, 1e-7, 1e300, 2**60, None]})
    answer(owner, "In a month.", owner.recall(QUESTION, user_id="ana", session_id="s"), user_id="ana")
    owner.read("/v1/ledger/checkpoint")
    owner.add(NEW, external_id="refunds")
    owner.ok("DELETE", f"/v1/sources/{source['id']}")
    owner.add("Bo's note.", user_id="bo")
    owner.recall("note", user_id="bo")
    owner.read("/v1/ledger/checkpoint")
    erase(owner, user_id="bo")
    owner.ok("PATCH", "/v1/settings", {"top_k": 6})
    owner.ok("PATCH", "/v1/settings", {"top_k": 7})
    names = "created key accepted published replied reply_published sealed accepted_2 published_2 withdrawn"
    entries = owner.listed("/v1/ledger")
    at = {name: n for n, name in enumerate(names.split(), start=1)}
    at |= {"erasure": len(entries) - 2, "penultimate": len(entries) - 1, "next": len(entries) + 1}
    assert [entries[at[name] - 1]["action"] for name in ("sealed", "withdrawn", "erasure")] == [
        *("receipts.sealed", "source.withdrawn", "erasure.done")
    ]
    rows = {
        table: as_database_owner(
            f"SELECT json_agg(t)::text FROM {table} t WHERE tenant_id = %s", [owner.tenant.id]
        )[0][0]
        for table in (model._meta.db_table for model in tenant_tables())
    }
    return SimpleNamespace(owner=owner, at=at, rows=rows, checkpoint=owner.read("/v1/ledger/checkpoint"))


@pytest.fixture
def tamper(scene):
    """Runs statements in which `mine` keeps to the scene's tenant, and puts the rows back afterwards."""
    mine = f"tenant_id = '{scene.owner.tenant.id}'"

    def run(statements, params=None):
        for statement in statements.format(mine=mine, **scene.at).split(";"):
            assert as_database_owner(statement, params), f"It changed nothing: {statement}"

    yield run
    # Each in one statement, so that foreign keys are checked only at its end.
    deletions = (f"d_{t} AS (DELETE FROM {t} WHERE {mine})" for t in scene.rows)
    insertions = (
        f"i_{t} AS (INSERT INTO {t} SELECT * FROM json_populate_recordset(NULL::{t}, %({t})s))"
        for t in scene.rows
    )
    as_database_owner(f"WITH {', '.join(deletions)} SELECT; WITH {', '.join(insertions)} SELECT", scene.rows)


def of_version(change, number=1):
    return (
        f"UPDATE recall_version SET {change} WHERE {{mine}} AND external_id = 'refunds' AND number = {number}"
    )


def copy_of(table, where, changes):
    """A forged row: a copy with a new id."""
    row = f"jsonb_populate_record(t, jsonb_build_object('id', gen_random_uuid(), {changes}))"
    return f"INSERT INTO {table} SELECT forged.* FROM {table} t, {row} forged WHERE t.{{mine}} AND t.{where}"


TAMPERINGS = {
    "a version's text": (of_version("text = 'Refunds are paid within 90 days.'"), "accepted"),
    "a version's metadata": (of_version("metadata = '[]'", 2), "accepted_2"),
    "a version's actor": (of_version("actor = 'system'"), "accepted"),
    "when a version occurred": (
        of_version("occurred_at = date_subtract(occurred_at, '1 day', 'UTC')"),
        "accepted",
    ),
    "when a version began": (
        of_version("valid_from = date_subtract(valid_from, '1 microsecond', 'UTC')"),
        "published",
    ),
    "when a version ended": (
        of_version("valid_until = date_subtract(valid_until, '1 microsecond', 'UTC')"),
        "published_2",
    ),
    "a withdrawn version made current": (of_version("valid_until = NULL", 2), "withdrawn"),
    "a current version ended": (
        "UPDATE recall_version SET valid_until = now() WHERE {mine} AND role = 'assistant'",
        "reply_published",
    ),
    "a passage's copy of the text": ("UPDATE recall_passage SET text = 'No.' WHERE {mine}", "published"),
    "a chunk deleted": ("DELETE FROM recall_chunk WHERE {mine}", "published"),
    "an answer's link deleted": ("DELETE FROM recall_citation WHERE {mine}", "replied"),
    "a user's id": ("UPDATE recall_enduser SET external_id = 'eve' WHERE {mine}", "replied"),
    "a version deleted": ("DELETE FROM recall_version WHERE {mine} AND number = 2", "accepted_2"),
    "a version forged": (copy_of("recall_version", "number = 2", "'number', 3"), "next"),
    "an archive period forged": (
        "INSERT INTO recall_archiveperiod (tenant_id, id, passage_id, since) "
        "SELECT tenant_id, id, id, now() FROM recall_passage WHERE {mine}",
        "next",
    ),
    "a receipt's query": ("UPDATE recall_receipt SET query = 'other' WHERE {mine}", "sealed"),
    "a receipt's time": ("UPDATE recall_receipt SET at = now() WHERE {mine}", "sealed"),
    "a hit's chunk": ("UPDATE recall_hit SET chunk_id = receipt_id WHERE {mine}", "sealed"),
    "a hit's score made NaN": ("UPDATE recall_hit SET score = 'NaN' WHERE {mine}", "sealed"),
    "a hit deleted": ("DELETE FROM recall_hit WHERE {mine}", "sealed"),
    "a receipt deleted": ("DELETE FROM recall_receipt WHERE {mine}", "sealed"),
    "a receipt forged": (copy_of("recall_receipt", "learn", "'query', 'forged'"), "next"),
    "an erasure's counts": ("UPDATE audit_erasure SET counts = '0' WHERE {mine}", "erasure"),
    "an erasure's receipt deleted": ("DELETE FROM audit_erasure WHERE {mine}", "erasure"),
    "an entry's time": (
        f"UPDATE {ENTRY} SET at = now() WHERE {{mine}} AND sequence = {{published_2}}",
        "published_2",
    ),
    "an entry's actor": (
        f"UPDATE {ENTRY} SET actor = 'system' WHERE {{mine}} AND sequence = {{withdrawn}}",
        "withdrawn",
    ),
    "an entry's details": (
        f"UPDATE {ENTRY} SET details = '7' WHERE {{mine}} AND sequence = {{sealed}}",
        "sealed",
    ),
    "an entry deleted": (f"DELETE FROM {ENTRY} WHERE {{mine}} AND sequence = {{published_2}}", "published_2"),
    "every entry deleted": (f"DELETE FROM {ENTRY} WHERE {{mine}}", "created"),
    "two entries reordered": (
        f"UPDATE {ENTRY} SET sequence = -sequence WHERE {{mine}} AND sequence - {{sealed}} IN (0, 1);"
        f"UPDATE {ENTRY} SET sequence = 2 * {{sealed}} + 1 + sequence WHERE {{mine}} AND sequence < 0",
        "sealed",
    ),
    "the tail cut": (f"DELETE FROM {ENTRY} WHERE {{mine}} AND sequence >= {{penultimate}}", "penultimate"),
}
MEND_THE_HEAD = f"""
    UPDATE tenants_ledgerhead SET (sequence, hash) =
        (SELECT sequence, hash FROM {ENTRY} WHERE {{mine}} ORDER BY sequence DESC LIMIT 1) WHERE {{mine}}
"""


def both_verdicts(owner, **body):
    """Ours, and that of a checker which follows the documentation alone."""
    found = verdict_on(owner, **body)
    assert found["ok"] == (found["first_bad_entry"] is None) == (found["reason"] is None)
    with connections[OWNER_ALIAS].cursor() as cursor:
        assert first_bad_entry(cursor, owner.tenant.id, **body) == found["first_bad_entry"]
    return found["first_bad_entry"]


@pytest.mark.parametrize("name", TAMPERINGS)
def test_tampering_is_caught_at_the_first_entry_that_it_touches(scene, tamper, name):
    statements, entry = TAMPERINGS[name]

    tamper(statements)

    assert both_verdicts(scene.owner) == scene.at[entry]


def test_what_nobody_has_tampered_with_verifies(scene):
    assert both_verdicts(scene.owner, checkpoint=scene.checkpoint) is None


def test_a_cut_tail_with_a_mended_head_is_caught_only_by_a_checkpoint(scene, tamper):
    tamper(f"{TAMPERINGS['the tail cut'][0]};{MEND_THE_HEAD}")

    assert both_verdicts(scene.owner) is None
    assert both_verdicts(scene.owner, checkpoint=scene.checkpoint) == scene.at["penultimate"]


def test_a_chain_that_was_hashed_again_is_caught_only_by_a_checkpoint(scene, tamper):
    with in_tenant(scene.owner.tenant.id):
        previous, *rewritten = LedgerEntry.objects.order_by("sequence")
    for entry in rewritten:
        entry.actor, entry.previous = "system", previous.hash
        entry.hash, previous = entry_hash(entry), entry
        tamper(
            f"UPDATE {ENTRY} SET actor = 'system', previous = %s, hash = %s WHERE {{mine}} AND id = %s",
            [entry.previous, entry.hash, entry.id],
        )
    tamper(MEND_THE_HEAD)

    assert both_verdicts(scene.owner) is None
    assert both_verdicts(scene.owner, checkpoint=scene.checkpoint) == scene.checkpoint["sequence"]


def test_the_command_verifies_and_takes_its_own_output_as_a_checkpoint(scene, tamper, tmp_path):
    verify, kept = ("verify", "--tenant", scene.owner.tenant.name), tmp_path / "kept.json"
    kept.write_text(json.dumps(recalld_json(*verify)), encoding="utf-16")  # as PowerShell's > saves it
    assert "sound" in recalld(*verify, "--checkpoint", kept).output

    tamper(f"{TAMPERINGS['the tail cut'][0]};{MEND_THE_HEAD}")

    assert f"Entry {scene.at['penultimate']} " in recalld(*verify, "--checkpoint", kept, status=1).output
    assert "not a checkpoint" in recalld(*verify, "--checkpoint", "-", typed="[1]", status=1).output


def only_entry(owner, action):
    [entry] = owner.listed("/v1/ledger", action=action)
    return entry["sequence"]


def test_a_queued_upload_is_vouched_for_before_and_after_it_is_read(owner):
    source = upload(owner, "refunds.md", f"# Refunds\n\n{OLD}", wait="false")
    assert both_verdicts(owner) is None
    run_jobs(owner.tenant)
    assert both_verdicts(owner) is None

    as_database_owner("UPDATE recall_version SET title = 'Other' WHERE source_id = %s", [source["id"]])

    assert both_verdicts(owner) == only_entry(owner, "version.read")


def test_an_archive_period_cannot_be_moved(owner):
    source = owner.add(OLD)
    with time_machine.travel(timezone.now() + timedelta(days=200)):
        run_job(owner, "expiry")
        owner.ok("POST", f"/v1/sources/{source['id']}/restore")
    assert both_verdicts(owner) is None

    for edge, action in (("until", "passages.restored"), ("since", "passages.archived")):
        as_database_owner(
            f"UPDATE recall_archiveperiod SET {edge} = now() WHERE tenant_id = %s", [owner.tenant.id]
        )
        assert both_verdicts(owner) == only_entry(owner, action)


def test_a_malformed_checkpoint_is_refused(owner):
    refused = owner.post("/v1/ledger/verify", json={"checkpoint": {"sequence": 0, "hash": "abc"}})

    assert set(problem(refused, 400)["errors"]) == {"checkpoint.sequence", "checkpoint.hash"}


def test_the_ledger_verifies_after_the_tenant_is_cleared(owner):
    owner.add(OLD, external_id="refunds")
    owner.add(NEW, external_id="refunds")
    owner.recall(QUESTION)
    erase(owner, user_id="ana")
    checkpoint = owner.read("/v1/ledger/checkpoint")

    clear_tenant(owner.tenant)
    owner.add(OLD, external_id="refunds")

    assert verdict_on(owner, checkpoint=checkpoint)["ok"]


def test_twenty_writers_at_work_raise_no_false_alarm(owner):
    finished = threading.Semaphore(0)

    def write(n):
        source = owner.add(f"Note {n}.", external_id=f"note-{n % 5}")
        owner.recall("note", user_id=f"u{n}")
        owner.say(f"I am {n}.", user_id=f"u{n}")
        if n % 4:
            owner.ok("DELETE", f"/v1/sources/{source['id']}")
        else:
            erase(owner, user_id=f"u{n}")

    def act(n):
        if n < 20:
            try:
                return write(n)
            finally:
                finished.release()
        verdicts, done = [], 0
        while done < 20:
            verdicts.append(verdict_on(owner))
            while finished.acquire(blocking=False):
                done += 1
        return verdicts

    verdicts = at_once(21, act)[-1]

    assert [verdict["reason"] for verdict in verdicts if not verdict["ok"]] == []
    assert len({verdict["entries"] for verdict in verdicts}) > 1
    assert_sound(owner)
