"""What was derived from a turn follows that turn."""

import io
import zipfile
from datetime import timedelta

import pyarrow.parquet as pq
import pytest
from django.db import connection
from django.utils import timezone

from recalld_core.db.isolation import in_tenant
from recalld_core.db.roles import tenant_tables
from tests.distil.asking import assistant, distil, distilled, fact, faithful, summary
from tests.fixtures import Api, problem, run_jobs

SECRET, BEES = "My landlord Zbigniew threatened me.", "I keep bees."
BROAD = "Summarise everything so far"


@pytest.fixture
def turns(owner, model):
    model.write = faithful
    said = owner.say(SECRET, BEES, user_id="ana", case_id="c", session_id="s")
    distil(owner)
    assert len(distilled(owner)) == len(summary(owner, user_id="ana")) == 2
    return [turn["id"] for turn in said]


def tables_holding(word, tenant):
    found = []
    with in_tenant(tenant.id), connection.cursor() as cursor:
        for table in [*(model._meta.db_table for model in tenant_tables()), "tenants_job"]:
            cursor.execute(f"SELECT FROM {table} each WHERE each::text ILIKE %s", [f"%{word}%"])
            found += [table] * bool(cursor.rowcount)
    return found


def verifies(owner):
    return owner.ok("POST", "/v1/ledger/verify", {})["ok"]


CHANGES = {
    "corrected": lambda api, turn: api.ok("PATCH", f"/v1/sources/{turn}", {"text": "My landlord is kind."}),
    "withdrawn": lambda api, turn: api.ok("DELETE", f"/v1/sources/{turn}"),
    "forgotten": lambda api, turn: api.ok("POST", "/v1/forget", {"user_id": "ana", "about": "Zbigniew"}),
    "erased": lambda api, turn: api.ok("POST", "/v1/erasures", {"source_id": turn}),
    "moved": lambda api, turn: api.ok("PATCH", f"/v1/sources/{turn}", {"user_id": "bo", "case_id": "d"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_was_derived_from_a_changed_turn_goes_at_once_and_is_made_again(owner, turns, change):
    CHANGES[change](owner, turns[0])

    assert (distilled(owner), summary(owner, user_id="ana")) == ({}, [])
    assert "said:" not in (owner.recall(BROAD, user_id="ana")["context"] or "")
    run_jobs(owner.tenant)
    again = [*distilled(owner), *summary(owner, case_id="c")]
    assert sum(BEES in text for text in again) == 2
    assert not any("Zbigniew" in text for text in again)
    assert verifies(owner)


def test_an_erased_turns_words_are_in_no_table_even_after_a_later_line_took_them_up(owner, model, turns):
    owner.say("The landlord has apologised.", user_id="ana", case_id="c", session_id="later")
    line = {"text": "The landlord who threatened has apologised.", "turns": [1], "replaces": ["S1"]}
    borrowing = fact("The user's threatening landlord has apologised.", "The landlord has apologised")
    model.write = lambda data: {"facts": [borrowing], "summary": [line]}
    counts = distil(owner)["counts"]
    assert (counts["kept"], counts["lines_kept"]) == (1, 1)
    owner.recall(BROAD, user_id="ana")
    assert "recall_source" in tables_holding("zbigniew", owner.tenant)

    owner.ok("POST", "/v1/erasures", {"source_id": turns[0]})

    for _ in ("at once", "after the rest is made again"):
        assert tables_holding("zbigniew", owner.tenant) == tables_holding("threat", owner.tenant) == []
        assert verifies(owner)
        model.write = faithful
        run_jobs(owner.tenant)
    assert len(distilled(owner)) == 2


def test_a_turn_that_is_withdrawn_while_the_model_reads_it_gives_nothing(owner, model):
    [turn] = owner.say(SECRET, user_id="ana")

    def slow(data):
        owner.ok("DELETE", f"/v1/sources/{turn['id']}")
        return faithful(data)

    model.write = slow

    assert distil(owner)["status"] == "done"
    assert (distilled(owner), summary(owner, user_id="ana")) == ({}, [])


def test_nobody_who_loses_sight_of_a_turn_can_read_what_was_derived_from_it(owner, app, turns):
    ids = [each["id"] for each in (*distilled(app).values(), *app.listed("/v1/summary", user_id="ana"))]

    owner.ok("PATCH", f"/v1/sources/{turns[0]}", {"audience": "legal"})
    distil(owner)

    assert {
        app.get(f"/v1/sources/{each}{route}").status_code for each in ids for route in ("", "/versions")
    } == {404}
    assert summary(app, case_id="c") == [f"They said: {BEES}"]
    assert "Zbigniew" not in str(app.recall(BROAD, user_id="ana", case_id="c"))
    assert len(summary(Api(owner.tenant, "app", audiences=["legal"]), case_id="c")) == 2
    assert verifies(owner)


def test_an_answer_that_drew_on_private_text_is_kept_out_of_a_cases_summary(owner, model):
    owner.say(SECRET, user_id="ana")
    recalled = owner.recall("my landlord", user_id="ana", case_id="c")["recall_id"]
    answer = assistant("You said that Zbigniew threatened you.", recall_ids=[recalled])
    owner.say(answer, "Yes, go on.", user_id="ana", case_id="c", session_id="s")

    distil(owner)

    assert [turn["text"] for turn in model.shown[-1]["turns"]] == ["Yes, go on."]


def test_history_exposure_holds_and_export_follow_a_derived_text(owner, turns):
    told = owner.recall(BROAD, user_id="ana", kind="summary")
    then = timezone.now().isoformat()
    line = told["summary"][0]["id"]

    [exposed] = owner.listed(f"/v1/sources/{turns[0]}/exposure")
    assert (exposed["recall_id"], exposed["via"], line in exposed["answer_ids"]) == (
        told["recall_id"],
        "derived",
        True,
    )
    with zipfile.ZipFile(io.BytesIO(owner.get("/v1/export", params={"user_id": "ana"}).content)) as export:
        assert pq.read_table(io.BytesIO(export.read("inputs.parquet"))).num_rows == 4 * 2
    owner.ok("POST", "/v1/holds", {"source_id": turns[0]})
    assert problem(owner.post("/v1/erasures", json={"source_id": line}), 409)["code"] == "held"
    owner.ok("DELETE", f"/v1/sources/{turns[0]}")
    assert owner.recall(BROAD, user_id="ana", kind="summary", as_of=then)["summary"] == told["summary"]


def test_a_rejected_fact_never_returns_in_any_words(owner, model, turns):
    rejected = distilled(owner)[f"The user said: {BEES}"]["id"]
    owner.ok("DELETE", f"/v1/profile/{rejected}")
    assert problem(owner.post(f"/v1/sources/{rejected}/restore"), 409)["code"] == "derived"
    model.write = lambda data: {"facts": [fact("The user keeps bees.", "keep bees")]}

    owner.ok("POST", "/v1/erasures", {"source_id": turns[0]})

    assert distil(owner)["counts"]["dropped_rejected"] == 1
    assert distilled(owner) == {}


@pytest.mark.parametrize("change", [("DELETE",), ("PATCH", {"text": "The user keeps wasps."})])
def test_a_rejected_fact_leaves_the_summary_for_good(owner, turns, change):
    method, *body = change
    owner.ok(method, f"/v1/profile/{distilled(owner)[f'The user said: {BEES}']['id']}", *body)

    assert summary(owner, user_id="ana") == [f"They said: {SECRET}"]
    distil(owner)
    assert summary(owner, user_id="ana") == [f"They said: {SECRET}"]


def test_forgetting_a_topic_that_only_a_distilled_fact_names_takes_its_turn(owner, model):
    _, choice = owner.say(assistant("Shall it be therapy or yoga?"), "The first one.", user_id="ana")
    model.write = lambda data: {"facts": [fact("The user chose therapy.", "The first one")]}
    distil(owner)

    forgetting = owner.ok("POST", "/v1/forget", {"user_id": "ana", "about": "therapy"})

    assert choice["id"] in [each["source_id"] for each in forgetting["sources"]]
    assert distilled(owner) == {}
    owner.ok("POST", f"/v1/forgettings/{forgetting['id']}/undo")
    distil(owner)
    assert list(distilled(owner)) == ["The user chose therapy."]


def test_a_merge_of_users_takes_the_derived_texts_the_rejections_and_the_queue(clock, owner, model, turns):
    owner.ok("DELETE", f"/v1/profile/{distilled(owner)[f'The user said: {BEES}']['id']}")
    owner.say("I sail a dinghy.", BEES, user_id="ana", session_id="unread")

    owner.ok("POST", "/v1/users/merge", {"from": "ana", "into": "account"})
    clock.shift(timedelta(minutes=10))
    run_jobs(owner.tenant)

    assert set(distilled(owner, "account")) == {f"The user said: {it}" for it in (SECRET, "I sail a dinghy.")}
    assert len(summary(owner, user_id="account")) == 3
    owner.ok("POST", "/v1/erasures", {"source_id": turns[0]})
    assert tables_holding("zbigniew", owner.tenant) == []
    assert verifies(owner)


def test_an_operator_reads_the_summary_above_the_case_and_sees_who_wrote_it(owner, clerk, turns):
    case = clerk.read("case", owner.listed("/v1/cases")[0]["id"])
    line = owner.listed("/v1/summary", case_id="c")[0]["id"]

    assert case.index(f"They said: {BEES}") < case.rindex(SECRET)
    page = clerk.read("source", line)
    assert "A language model wrote this" in page
    assert "Reject for good" in page
