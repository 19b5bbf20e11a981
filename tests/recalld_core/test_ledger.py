from datetime import UTC, datetime, timedelta
from itertools import pairwise

import time_machine
from django.db import connection

from recall.digests import version_digest
from recall.models.sources import versions_in_full
from recalld_core.db.isolation import in_tenant
from recalld_core.ledger import GENESIS, entry_hash
from recalld_core.models import LedgerEntry
from tests.fixtures import Api

NEW_VERSION = ["version.accepted", "version.published"]


def entries(tenant):
    with in_tenant(tenant.id):
        return list(LedgerEntry.objects.order_by("sequence"))


def test_every_change_appends_to_the_chain_and_nothing_else_does(owner):
    path = f"/v1/sources/{owner.add('A note.', external_id='n', user_id='u1')['id']}"
    steps = [
        ("POST", "/v1/sources", {"text": "A note.", "external_id": "n", "user_id": "u1"}, []),
        ("POST", "/v1/recall", {"query": "a note"}, []),
        ("PATCH", path, {"text": "New."}, NEW_VERSION),
        ("PATCH", path, {"pinned": True}, ["source.pinned"]),
        ("PATCH", path, {"user_id": "u2"}, ["version.retired", *NEW_VERSION]),
        ("DELETE", path, None, ["source.withdrawn"]),
        ("POST", f"{path}/restore", None, NEW_VERSION),
        ("POST", "/v1/cases", {"case_id": "c1"}, ["case.saved"]),
        ("POST", "/v1/cases", {"case_id": "c1"}, []),
        ("PATCH", "/v1/settings", {"top_k": 8}, ["settings.changed"]),
    ]
    for *request, expected in steps:
        before = len(entries(owner.tenant))
        owner.ok(*request)
        added = entries(owner.tenant)[before:]
        assert [entry.action for entry in added] == expected
        assert all(entry.actor == f"key:{owner.key.id}" for entry in added)

    chain = entries(owner.tenant)
    assert [entry.previous for entry in chain] == [GENESIS] + [entry_hash(entry) for entry in chain[:-1]]


def test_the_ledger_holds_no_text_and_none_of_the_callers_ids(owner):
    named = dict.fromkeys(("external_id", "collection", "title", "user_id", "case_id", "audience"), "MARKER")
    owner.add("MARKER", metadata={"MARKER": "MARKER"}, **named)
    owner.ok("POST", "/v1/cases", {"case_id": "MARKER", "title": "MARKER"})

    assert "MARKER" not in str([vars(entry) for entry in entries(owner.tenant)])


def test_a_versions_digest_can_be_taken_again_from_what_is_stored(app):
    awkward = {"big": 2**70, "huge": 1e300, "tiny": 1e-300, "whole": 1.0, "zero": -0.0, "é": ["\U0001f600"]}
    app.say({"role": "user", "content": "Hello", "metadata": awkward}, user_id="u1", session_id="s1")

    [accepted] = [entry for entry in entries(app.tenant) if entry.action == "version.accepted"]
    with in_tenant(app.tenant.id):
        assert version_digest(versions_in_full().get()) == accepted.details["digest"]


def test_a_clock_that_steps_back_does_not_reorder_history(app):
    source = app.add("First.", external_id="n")
    with time_machine.travel(datetime.now(UTC) - timedelta(hours=1), tick=False):
        app.add("Second.", external_id="n")

    assert all(earlier.at < later.at for earlier, later in pairwise(entries(app.tenant)))
    first, _ = app.listed(f"/v1/sources/{source['id']}/versions")
    assert datetime.fromisoformat(first["valid_from"]) < datetime.fromisoformat(first["valid_until"])


def test_an_erasure_makes_a_recall_read_its_scope_again_and_a_new_key_does_not(owner):
    def reads_vectors():
        statements = []

        def note(execute, sql, *arguments):
            statements.append(sql)
            return execute(sql, *arguments)

        with connection.execute_wrapper(note):
            owner.recall("a note")
        return any("halfvec_send" in sql for sql in statements)

    owner.add("A note.")
    assert reads_vectors()

    Api(owner.tenant, "app")
    assert entries(owner.tenant)[-1].action == "key.created"
    assert not reads_vectors()

    owner.ok("POST", "/v1/erasures", {"user_id": "ana"})
    assert reads_vectors()
