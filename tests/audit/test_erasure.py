import logging
import uuid

import pytest

from audit.reviews.workflow import open_review
from feedback.scoring import job
from recall.indexing import pipeline
from recalld_core import jobs
from recalld_core.errors import Conflict
from tenants.roles import Actor
from tenants.tenants import clear_tenant, delete_tenant
from tests.audit.histories import (
    OLD,
    QUESTION,
    answer,
    as_database_owner,
    assert_sound,
    erase,
    give,
    now,
    run_job,
    sheet,
    upload,
)
from tests.fixtures import Api, at_once, problem, run_jobs
from tests.memory_project.cli.running import recalld


@pytest.fixture
def marker():
    """One word that no stemmer changes."""
    return f"zq{uuid.uuid4().int % 10**12}"


def columns_holding(marker):
    """Every column of every table in the catalog, whoever's it is."""
    columns = as_database_owner("""
        SELECT table_name, column_name, data_type
        FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
        WHERE table_schema NOT IN ('pg_catalog', 'information_schema') AND table_type = 'BASE TABLE'
    """)
    searches = (
        f"SELECT '{table}.{column}' WHERE EXISTS (SELECT 1 FROM {table} WHERE "
        + (f"""encode("{column}", 'escape')""" if kind == "bytea" else f'"{column}"::text')
        + " ILIKE %(marker)s)"
        for table, column, kind in columns
    )
    return {name for (name,) in as_database_owner(" UNION ALL ".join(searches), {"marker": f"%{marker}%"})}


def plant(owner, m):
    """The marker, through every route that takes text, all of it user `m`'s."""
    whose = {"user_id": m, "case_id": f"case-{m}"}
    labels = {"title": m, "origin": m, "collection": m, "audience": m, "metadata": {m: m}}
    owner.ok("POST", "/v1/cases", {"case_id": f"case-{m}", "title": m, "status": m, "metadata": {m: m}})
    owner.ok("POST", "/v1/cases/batch", {"cases": [{"case_id": f"case-{m}", "title": f"{m}!"}]})
    headers = {"Idempotency-Key": m}
    body = {"text": f"{m} 1", "external_id": m, **whose, **labels}
    owner.post("/v1/sources", json=body, headers=headers).raise_for_status()
    note, moved = owner.add_all([{"text": f"{m} lives at number {n}.", "user_id": m} for n in (2, 3)])
    owner.ok("PATCH", f"/v1/sources/{moved['id']}", {"text": f"{m} has moved.", "case_id": f"case-{m}"})
    owner.ok("POST", "/v1/sources/sync", {"collection": m, "manifest": {m: "0" * 64}, "user_id": m})
    for placing in ({**whose, "session_id": m}, {"user_id": m, "case_id": "shared", "session_id": f"in-{m}"}):
        turn = {"role": "user", "content": f"I am {m}", "speaker": m, "external_id": f"t-{m}", "extra": m}
        owner.say(turn, **placing)
        asked = owner.recall(f"{QUESTION} {m}", exchange_id=m, threshold=-1, **placing)
        answer(owner, f"Soon, {m}.", asked, **placing)
        give(owner, asked, comment=m, chunk_ids=[result["chunk_id"] for result in asked["results"]])
    give(
        owner,
        owner.recall(f"volcano {m}", filters={m: m}, collections=[m], user_id=m),
        "unhelpful",
        comment=m,
    )
    remember = {"name": "remember", "arguments": {"text": f"{m} likes tea."}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": remember}
    accept = {"Accept": "application/json, text/event-stream"}
    assert not owner.post(f"/mcp?user_id={m}", json=message, headers=accept).json()["result"]["isError"]
    upload(owner, f"{m}.md", f"# {m}\n\nA file of {m}.", user_id=m)
    run_job(owner, "scoring")
    review = f"/v1/reviews/{open_review(actor=Actor.system(owner.tenant)).id}"
    item = next(item for item in owner.listed(f"{review}/items") if item["source_id"] == note["id"])
    owner.ok("POST", f"{review}/compare", {"source_id": note["id"], "text": f"{m} lives elsewhere."})
    owner.ok("POST", f"{review}/items/{item['id']}/verdict", {"verdict": "wrong", "note": m})
    hold = owner.ok("POST", "/v1/holds", {"user_id": m, "reason": m})
    problem(owner.post("/v1/erasures", json={"user_id": m}), 409)
    owner.ok("DELETE", f"/v1/holds/{hold['id']}")
    owner.listed("/v1/answers", q=m)
    owner.listed("/v1/history", contains=m)
    owner.read("/v1/ledger/checkpoint")
    owner.recall(f"unsealed {m}", user_id=m)
    owner.add(f"{m}, still pending", user_id=m, wait=False)
    upload(owner, f"{m}.txt", f"{m}, still unread", user_id=m, wait="false")


def test_an_erased_user_is_in_no_column_of_any_table_and_in_no_log(owner, marker, caplog):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.WARNING, logger="httpx")  # the test's own client
    caplog.handler.setLevel(logging.INFO)
    owner.add(OLD)
    owner.say("Where is my refund?", user_id="bo", case_id="shared")

    def what_bo_gets():
        found = owner.recall(QUESTION, user_id="bo", case_id="shared", threshold=-1, learn=False)["results"]
        return [(result["text"], result["score"]) for result in found]

    before = what_bo_gets()
    plant(owner, marker)
    planted = {name.split(".")[0] for name in columns_holding(marker)}
    assert planted >= {
        *(f"recall_{t}" for t in ("enduser", "case", "session", "scope", "source", "version", "passage")),
        *("recall_posting", "recall_receipt", "recall_upload", "feedback_signal", "audit_reviewitem"),
    }
    preview = erase(owner, user_id=marker, dry_run=True)

    receipt = owner.post(
        "/v1/erasures", json={"user_id": marker}, headers={"Idempotency-Key": f"e{marker}"}
    ).json()
    run_jobs(owner.tenant)

    assert columns_holding(marker) == set()
    assert marker not in caplog.text
    assert (preview["counts"], preview["survives"]) == (receipt["counts"], receipt["survives"])
    assert all(receipt["counts"].values()), receipt
    assert what_bo_gets() == before
    assert owner.listed("/v1/gaps") == []
    assert owner.listed("/v1/erasures", user_id=marker) == [receipt]
    assert_sound(owner)


def test_a_preview_erases_nothing_and_leaves_no_receipt(owner):
    owner.add(OLD, user_id="ana")

    response = owner.post("/v1/erasures", json={"user_id": "ana", "dry_run": True})

    assert (response.status_code, response.json()["id"], response.json()["counts"]["sources"]) == (
        200,
        None,
        1,
    )
    assert owner.everything(user_id="ana") == {OLD}
    assert owner.listed("/v1/erasures") == []


def test_an_erasure_that_does_not_name_one_subject_erases_nothing(owner):
    owner.add(OLD, user_id="ana", case_id="c1")
    bodies = [{}, {"dry_run": False}, {"user_id": ""}, {"user_id": " "}, {"user_id": None}, {"userid": "ana"}]
    bodies += [{"user_id": ["ana"]}, {"user_id": "ana", "case_id": "c1"}, {"user_id": "ana", "dryrun": True}]

    for body in [*bodies, {"source_id": "ana"}]:
        problem(owner.post("/v1/erasures", json=body), 400)
    problem(owner.post("/v1/erasures", json={"source_id": str(uuid.uuid4())}), 404)

    assert owner.everything(user_id="ana") == {OLD}
    assert owner.listed("/v1/erasures") == []


def test_only_the_named_user_goes(owner, outsider):
    for user_id in ("ana", "Ana", "ana2"):
        owner.add(f"Of {user_id}.", user_id=user_id)
    owner.add("Shared.")
    outsider.add(OLD, user_id="ana")

    assert [erase(owner, user_id=name)["counts"]["sources"] for name in ("%", "an_", "ana")] == [0, 0, 1]

    assert owner.everything(scope="tenant") == {"Of Ana.", "Of ana2.", "Shared."}
    assert outsider.everything(user_id="ana") == {OLD}
    assert [len(owner.listed("/v1/erasures", **{name: "ana"})) for name in ("user_id", "case_id")] == [1, 0]


def test_erasure_goes_past_any_page_size_and_back_through_time(owner):
    owner.say(*["The same again."] * 148, user_id="ana")
    then = now()

    assert erase(owner, user_id="ana")["counts"]["sources"] == 148

    assert owner.everything(scope="tenant") == owner.everything(scope="tenant", as_of=then) == set()
    assert owner.listed("/v1/history", at=then) == []


def test_a_user_takes_the_cases_that_are_theirs_alone(owner):
    for case_id in ("alone", "written", "asked"):
        owner.say(f"Ana in {case_id}", user_id="ana", case_id=case_id)
    owner.add("A staff note on Ana.", user_id="ana", case_id="alone", audience="staff")
    owner.say("Bo too", user_id="bo", case_id="written")
    answer(
        owner, "As Ana said.", owner.recall("Ana", user_id="bo", case_id="asked", threshold=-1), user_id="bo"
    )
    owner.add("A file that Ana only read.", case_id="read")
    owner.recall("file", user_id="ana", case_id="read")

    receipt = erase(owner, user_id="ana")

    assert [case["case_id"] for case in owner.listed("/v1/cases")] == ["written", "asked", "read"]
    assert {each["text"] for each in owner.listed("/v1/history")} == {
        "Bo too",
        "As Ana said.",
        "A file that Ana only read.",
    }
    assert receipt["survives"] == {"shared_cases": 3, "receipts": 1, "answers": 1}
    assert_sound(owner)


def test_a_case_goes_with_every_users_part_in_it(owner, marker):
    for user_id in ("ana", "bo"):
        owner.say(f"{user_id} on {marker}", user_id=user_id, case_id=marker, session_id=marker)
        owner.recall(marker, user_id=user_id, case_id=marker)
    owner.say("Another matter", user_id="ana")

    erase(owner, case_id=marker)

    assert columns_holding(marker) == set()
    assert owner.everything(scope="tenant") == {"Another matter"}


@pytest.mark.parametrize(
    ("field", "rest"),
    [
        ("content", {"role": "user"}),
        ("content", {"role": "user", "index_text": "A card"}),
        ("prompt", {"response": "Noted."}),
    ],
)
def test_an_erased_turn_takes_the_recall_that_repeated_it(owner, marker, field, rest):
    [turn, _] = owner.say({field: f"My card is {marker}", **rest}, "Thanks", user_id="ana", session_id="s1")
    owner.recall(f"My card is {marker}", user_id="ana", session_id="s1")
    owner.recall("Thanks", user_id="ana", session_id="s1")

    assert erase(owner, source_id=turn["id"])["counts"]["receipts"] == 1

    assert columns_holding(marker) == set()
    assert len(owner.listed("/v1/erasures", source_id=turn["id"])) == 1
    assert_sound(owner)


@pytest.mark.parametrize("held", ["user_id", "case_id", "source_id"])
def test_a_hold_refuses_every_erasure_that_would_touch_it_and_is_named(owner, held):
    subjects = {"user_id": "ana", "case_id": "c1"}
    subjects["source_id"] = owner.add(OLD, **subjects)["id"]
    owner.add("Bo's.", user_id="bo")
    hold = owner.ok("POST", "/v1/holds", {held: subjects[held], "reason": "Claim 12"})

    for name, value in subjects.items():
        for options in ({}, {"dry_run": True}, {"wait": False}):
            refusal = problem(owner.post("/v1/erasures", json={name: value, **options}), 409)
            assert (refusal["code"], refusal["errors"]) == ("held", {"holds": [f"{hold['id']} (Claim 12)"]})
    assert erase(owner, user_id="bo")["counts"]["sources"] == 1
    assert owner.everything(user_id="ana") == {OLD}

    owner.ok("DELETE", f"/v1/holds/{hold['id']}")
    assert erase(owner, user_id="ana")["counts"]["sources"] == 1


def test_a_hold_on_a_case_keeps_the_recall_of_a_user_who_only_asked_in_it(owner):
    owner.add(OLD, user_id="bo", case_id="c1")
    owner.recall(QUESTION, user_id="ana", case_id="c1")
    owner.ok("POST", "/v1/holds", {"case_id": "c1"})

    assert problem(owner.post("/v1/erasures", json={"user_id": "ana"}), 409)["code"] == "held"
    assert len(owner.listed("/v1/recalls", case_id="c1")) == 1


def test_a_tenant_with_a_hold_is_neither_cleared_nor_deleted(owner):
    hold = owner.ok("POST", "/v1/holds", {"source_id": owner.add(OLD)["id"]})

    for command in ("clear", "delete"):
        assert hold["id"] in recalld("tenant", command, owner.tenant.name, "--yes", status=1).output
    for action in (clear_tenant, delete_tenant):
        with pytest.raises(Conflict, match=hold["id"]):
            action(owner.tenant)

    assert owner.everything() == {OLD}


def test_a_hold_on_an_unknown_id_is_refused(owner):
    problem(owner.post("/v1/holds", json={"user_id": "anna"}), 404)


def test_an_app_key_erases_if_granted_and_learns_neither_a_holds_reason_nor_a_hidden_source(owner):
    eraser = Api(owner.tenant, "app", erasure=True)
    hidden = owner.add(OLD, user_id="ana", audience="staff")
    owner.add(OLD, user_id="bo")
    hold = owner.ok("POST", "/v1/holds", {"user_id": "bo", "reason": "Fraud"})

    problem(eraser.post("/v1/erasures", json={"source_id": hidden["id"]}), 404)
    assert problem(eraser.post("/v1/erasures", json={"user_id": "bo"}), 409)["errors"] == {
        "holds": [hold["id"]]
    }
    assert erase(eraser, user_id="ana")["counts"]["sources"] == 1


def test_a_retry_gets_the_first_receipt_and_spares_what_came_since(owner):
    def send():
        return owner.post("/v1/erasures", json={"user_id": "ana"}, headers={"Idempotency-Key": "k"}).json()

    first = send()
    owner.add(OLD, user_id="ana")

    assert send() == first
    assert owner.everything(user_id="ana") == {OLD}


@pytest.mark.parametrize(
    ("path", "body"), [("/v1/erasures", {"user_id": "ana", "dry_run": True}), ("/v1/ledger/verify", {})]
)
def test_a_preview_and_a_verification_are_replayed_and_their_key_serves_no_other_request(owner, path, body):
    key = {"Idempotency-Key": "k"}
    first = owner.post(path, json=body, headers=key).raise_for_status().json()
    owner.add(OLD, user_id="ana")

    assert owner.post(path, json=body, headers=key).json() == first != owner.ok("POST", path, body)
    problem(owner.post("/v1/erasures", json={"user_id": "ana"}, headers=key), 409)
    assert owner.everything(user_id="ana") == {OLD}


def test_a_queued_erasure_is_done_by_the_worker_unless_a_hold_comes_first(owner):
    owner.add_all([{"text": f"Of {user_id}.", "user_id": user_id} for user_id in ("ana", "bo")])
    queued = [owner.post("/v1/erasures", json={"user_id": name, "wait": False}) for name in ("ana", "bo")]
    hold = owner.ok("POST", "/v1/holds", {"user_id": "bo"})
    assert {(each.status_code, each.json()["status"]) for each in queued} == {(202, "queued")}

    run_jobs(owner.tenant)

    done, refused = (owner.read(f"/v1/erasures/{each.json()['id']}") for each in queued)
    assert (done["status"], done["actor"], refused["status"]) == ("done", f"key:{owner.key.id}", "refused")
    assert hold["id"] in refused["error"]
    assert [row["status"] for row in sheet(owner, "/v1/erasures")] == ["refused", "done"]
    assert owner.everything(scope="tenant") == {"Of bo."}
    assert_sound(owner)


def test_a_write_that_is_embedding_during_the_erasure_brings_nothing_back(owner, marker, monkeypatch):
    store = pipeline.publish

    def erase_first(*args, **kwargs):
        at_once(1, lambda _: erase(owner, user_id=marker))
        store(*args, **kwargs)

    monkeypatch.setattr(pipeline, "publish", erase_first)

    response = owner.post("/v1/sources", json={"text": marker, "user_id": marker})

    assert problem(response, 404)["code"] == "erased"
    assert columns_holding(marker) == set()


def test_writes_and_recalls_that_race_an_erasure_fall_wholly_before_or_after_it(owner, marker):
    whose = {"user_id": "ana", "case_id": "c1", "session_id": "s1"}
    owner.say(marker, **whose)
    owner.recall(marker, **whose)

    def act(n):
        if n == 0:
            return erase(owner, user_id="ana")
        turns = [{"role": "user", "content": f"Turn {n}"}]
        path, body = ("/v1/turns", {"turns": turns}) if n % 2 else ("/v1/recall", {"query": "turn"})
        return [owner.post(path, json={**body, **whose}).status_code for _ in range(3)]

    receipt, *statuses = at_once(7, act)
    run_jobs(owner.tenant)

    assert {status for each in statuses for status in each} <= {200, 201, 404, 409, 503}
    assert columns_holding(marker) == set()
    left = owner.listed("/v1/ledger", action="version.accepted", since=receipt["erased_at"])
    assert {s["id"] for s in owner.listed("/v1/sources")} == {entry["details"]["source"] for entry in left}
    assert_sound(owner)


def test_a_scoring_run_that_races_an_erasure_keeps_nothing_that_the_user_taught(owner, monkeypatch):
    monkeypatch.setattr(job, "SLICE_SECONDS", 0)  # a step at a time: the erasure comes between two
    owner.add(OLD)

    def score():
        return owner.recall(QUESTION, threshold=-1, learn=False)["results"][0]["score"]

    def teach_and_score(*, steps):
        """Gives whether the run was through before the erasure came."""
        asked = owner.recall(QUESTION, user_id="ana", threshold=-1)
        give(owner, asked, chunk_ids=[asked["results"][0]["chunk_id"]])
        job = owner.ok("POST", "/v1/jobs", {"kind": "scoring"})
        for _ in range(steps):
            jobs.run_next(tenant=owner.tenant)
        return owner.read(f"/v1/jobs/{job['id']}")["status"] == "done"

    untaught = score()
    for steps in (4, 7, 40):
        through = teach_and_score(steps=steps)
        assert score() > untaught or not through
        erase(owner, user_id="ana")
        run_jobs(owner.tenant)
        assert score() == pytest.approx(untaught, abs=1e-3)
        assert through == (steps == 40)
