import uuid
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from audit import tasks
from tests.audit.histories import (
    NEW,
    OLD,
    QUESTION,
    answer,
    assert_sound,
    auditor_of,
    erase,
    give,
    now,
    sheet,
)
from tests.fixtures import Api, problem, run_jobs

REPLY = "You will have your money back in a month."


def exposure(api, source, **params):
    found = api.listed(f"/v1/sources/{source['id']}/exposure", **params)
    return [(each["user_id"], each["version"], each["via"]) for each in found]


def test_a_receipt_gives_the_context_as_it_was_after_the_source_has_changed(app):
    auditor = auditor_of(app)
    app.add(OLD, external_id="refunds")
    given = app.recall(QUESTION, user_id="ana", session_id="s1", top_k=3, explain=True)
    give(app, given, "unhelpful", comment="Too slow")
    app.add(NEW, external_id="refunds")

    receipt = auditor.read(f"/v1/recalls/{given['recall_id']}")

    assert receipt["context"] == given["context"]
    assert receipt["results"] == [{**given["results"][0], "replaced": True, "erased": False}]
    asked = [receipt[name] for name in ("actor", "query", "user_id", "session_id", "purpose", "request")]
    assert asked == [f"key:{app.key.id}", QUESTION, "ana", "s1", "live", {"top_k": 3, "explain": True}]
    assert [(each["signal"], each["comment"]) for each in receipt["signals"]] == [("unhelpful", "Too slow")]


def test_an_erased_chunk_shows_as_erased(owner):
    source = owner.add(OLD)
    given = owner.recall(QUESTION, user_id="ana")
    erase(owner, source_id=source["id"])

    receipt = owner.read(f"/v1/recalls/{given['recall_id']}")

    assert [(r["source_id"], r["erased"], r["text"]) for r in receipt["results"]] == [
        (source["id"], True, None)
    ]
    assert receipt["context"] is None


def test_receipts_are_listed_newest_first_and_by_party_purpose_and_time(app, outsider):
    auditor = auditor_of(app)
    app.recall("first", user_id="ana", session_id="s1")
    between = now()
    app.recall("second", user_id="bo", case_id="c1")
    auditor.recall("third")

    def queries(**params):
        return [each["query"] for each in auditor.listed("/v1/recalls", limit=2, **params)]

    assert queries() == ["third", "second", "first"]
    assert queries(user_id="ana") == queries(session_id="s1") == queries(until=between) == ["first"]
    assert queries(case_id="c1") == queries(since=between, purpose="live") == ["second"]
    assert queries(user_id="nobody") == outsider.listed("/v1/recalls") == []


@pytest.mark.parametrize("sealed", [False, True], ids=["unsealed", "sealed"])
def test_exposure_names_who_was_given_a_version_directly_or_through_an_answer(app, sealed):
    auditor = auditor_of(app)
    source = app.add(OLD, external_id="refunds")
    first = app.recall(QUESTION, user_id="ana", case_id="c1")
    reply = answer(app, REPLY, first, user_id="ana", case_id="c1")
    app.recall(QUESTION, user_id="bo", case_id="c1", kind="turn", threshold=-1)
    app.add(NEW, external_id="refunds")
    app.recall(QUESTION, user_id="bo", case_id="c1", kind="document")
    app.recall(QUESTION, user_id="cy")
    app.recall("volcano eruptions in Iceland", user_id="di")
    auditor.recall(QUESTION, user_id="ana", threshold=-1)
    if sealed:
        auditor.read("/v1/ledger/checkpoint")

    old = [("ana", 1, "direct"), ("bo", 1, "answer")]
    assert exposure(auditor, source, limit=1) == [*old, ("bo", 2, "direct"), ("cy", 2, "direct")]
    assert exposure(auditor, source, version=1) == old
    assert exposure(auditor, source, chunk_id=first["results"][0]["chunk_id"]) == old
    rows = sheet(auditor, f"/v1/sources/{source['id']}/exposure", version=1)
    assert [(row["case_id"], row["answer_ids"]) for row in rows] == [
        ("c1", "[]"),
        ("c1", f'["{reply["id"]}"]'),
    ]


def test_a_chunks_exposure_follows_its_text_into_later_versions(owner):
    source = owner.add(OLD, external_id="refunds")
    chunk_id = owner.recall(QUESTION, user_id="ana")["results"][0]["chunk_id"]
    owner.add(OLD, external_id="refunds", title="Refunds")
    owner.recall(QUESTION, user_id="bo")

    assert exposure(owner, source, chunk_id=chunk_id) == [("ana", 1, "direct"), ("bo", 2, "direct")]
    assert exposure(owner, source, chunk_id=chunk_id, version=2) == [("bo", 2, "direct")]
    for unknown in ("version=3", f"chunk_id={uuid.uuid4()}"):
        problem(owner.get(f"/v1/sources/{source['id']}/exposure?{unknown}"), 404)


def test_an_answer_turns_stale_when_what_it_drew_on_is_replaced(owner):
    owner.add(OLD, external_id="refunds")
    answer(owner, REPLY, owner.recall(QUESTION, user_id="ana"), user_id="ana")
    before = now()

    def basis(**fields):
        return owner.recall(REPLY, user_id="ana", scope="own", **fields)["results"][0]["basis"]

    assert basis() == "current"
    owner.add(NEW, external_id="refunds")
    assert (basis(as_of=now()), basis(as_of=before)) == ("stale", "current")


def test_answers_are_found_by_meaning_and_date_each_with_its_sources_or_unlinked(owner):
    source = owner.add(OLD, external_id="refunds")
    given = owner.recall(QUESTION, user_id="ana")
    answer(owner, REPLY, given, user_id="ana")
    owner.say(
        "I want a refund.",
        {"role": "assistant", "content": "The lift is on your left."},
        {"prompt": "Refund?", "response": "Never.", "occurred_at": "2020-01-01T00:00:00Z", "index": False},
        user_id="bo",
    )
    owner.add(NEW, external_id="refunds")

    unlinked, linked = owner.listed("/v1/answers", q="refund", limit=1)

    assert (unlinked["user_id"], unlinked["linked"], unlinked["basis"]) == ("bo", False, "unknown")
    assert (linked["text"], linked["linked"], linked["basis"]) == (REPLY, True, "stale")
    [cited] = linked["recalls"]
    assert cited["recall_id"] == given["recall_id"]
    assert [(s["source_id"], s["version"], s["replaced"]) for s in cited["sources"]] == [
        (source["id"], 1, True)
    ]
    assert owner.listed("/v1/answers", q="refund", since="2021-01-01") == [linked]
    assert owner.listed("/v1/answers", q="refund", threshold=1) == [unlinked]
    assert len(sheet(owner, "/v1/answers")) == 3


def test_a_corrected_answer_was_still_said_and_a_restored_one_only_once(owner):
    turn = owner.say({"role": "assistant", "content": OLD, "external_id": "m1"}, user_id="ana")[0]
    owner.say({"role": "assistant", "content": NEW, "external_id": "m1"}, user_id="ana")
    owner.ok("DELETE", f"/v1/sources/{turn['id']}")
    owner.ok("POST", f"/v1/sources/{turn['id']}/restore")

    assert [said["text"] for said in owner.listed("/v1/answers")] == [OLD, NEW]


def test_a_timeline_has_turns_documents_recalls_and_signals_in_order(owner, app):
    app.say("Hello", "My parcel is late", user_id="ana", case_id="c1")
    give(app, app.recall("late parcel", user_id="ana", case_id="c1"))
    app.add("Invoice 7", case_id="c1")
    owner.add("She has complained before.", case_id="c1", audience="staff")
    app.say({"role": "user", "content": "From the old system", "occurred_at": "2020-01-01"}, case_id="c1")
    app.say("Another matter", user_id="ana", case_id="c2")
    path = f"/v1/cases/{app.listed('/v1/cases', case_id='c1')[0]['id']}/timeline"

    def seen(api, **params):
        return [
            e["source"]["text"] if e["source"] else e["type"] for e in api.listed(path, limit=2, **params)
        ]

    turns = ["From the old system", "Hello", "My parcel is late"]
    assert seen(owner) == [*turns, "recall", "signal", "Invoice 7", "She has complained before."]
    assert seen(owner, order="newest") == seen(owner)[::-1]
    assert seen(app) == [*turns, "Invoice 7"]
    assert seen(Api(app.tenant, "app", audiences=["staff"])) == [
        *turns,
        "Invoice 7",
        "She has complained before.",
    ]


def test_a_longer_page_takes_no_more_statements(owner):
    source = owner.add(OLD, case_id="c1")
    for n in range(4):
        given = owner.recall(QUESTION, user_id=f"u{n}", case_id="c1")
        give(owner, given)
        answer(owner, f"{REPLY} {n}", given, user_id=f"u{n}", case_id="c1")
    case = owner.listed("/v1/cases")[0]
    owner.read("/v1/ledger/checkpoint")

    def statements(path, limit):
        with CaptureQueriesContext(connection) as captured:
            owner.read(f"/v1/{path}", limit=limit)
        return len(captured)

    for path in (
        "recalls",
        "answers",
        "history",
        "history/changes",
        f"sources/{source['id']}/exposure",
        f"cases/{case['id']}/timeline",
    ):
        assert statements(path, 2) == statements(path, 100) > 0, path


def test_the_schedule_seals_receipts(owner):
    path = f"/v1/recalls/{owner.recall(QUESTION)['recall_id']}"
    assert owner.read(path)["sealed_in"] is None

    tasks.seal_receipts()

    assert [entry["sequence"] for entry in owner.listed("/v1/ledger", action="receipts.sealed")] == [
        owner.read(path)["sealed_in"]
    ]


def test_receipts_go_at_the_end_of_their_retention_unless_they_are_held(owner):
    held = owner.add(OLD, user_id="cy")
    start = timezone.now()
    for user_id in ("ana", "bo", "cy"):
        give(owner, owner.recall(QUESTION, user_id=user_id))
    owner.ok("POST", "/v1/holds", {"user_id": "bo"})
    owner.ok("POST", "/v1/holds", {"source_id": held["id"]})
    assert_sound(owner)

    def kept_after(wait):
        with time_machine.travel(start + wait):
            tasks.expire_receipts()
            run_jobs(owner.tenant)
        return sorted(receipt["user_id"] for receipt in owner.listed("/v1/recalls"))

    assert kept_after(timedelta(days=9_000)) == ["ana", "bo", "cy"]
    owner.ok("PATCH", "/v1/settings", {"receipt_retention_days": 30})
    assert kept_after(timedelta(days=30, minutes=-1)) == ["ana", "bo", "cy"]
    assert kept_after(timedelta(days=30, minutes=1)) == ["bo", "cy"]
    assert_sound(owner)
