import hashlib
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from recall.sources.drafts import Draft
from recall.sources.lifecycle import restore, withdraw
from recall.sources.write import amend
from tests.fixtures import Api, problem, run_jobs

OLD = "Refunds are paid within 30 days."
NEW = "Refunds are paid within 14 days."


def test_a_new_source_is_ready_and_recalled_at_once(app):
    response = app.post("/v1/sources", json={"text": OLD, "external_id": "policies/refunds.md"})

    assert response.status_code == 201
    assert response.json() == {
        "id": response.json()["id"],
        "external_id": "policies/refunds.md",
        "version": 1,
        "changed": True,
        "status": "ready",
        "error": None,
        "warnings": [],
        "state": "active",
        "chunks": 1,
        "sha256": hashlib.sha256(OLD.encode()).hexdigest(),
    }
    assert app.texts("when do I get my money back?") == [OLD]


def test_a_changed_source_is_served_only_in_its_new_version_and_the_old_one_is_kept(app):
    first = app.add(OLD, external_id="refunds")
    response = app.post("/v1/sources", json={"text": NEW, "external_id": "refunds"})

    assert (response.status_code, response.json()["id"], response.json()["version"]) == (200, first["id"], 2)
    assert app.everything() == {NEW}
    old, new = app.listed(f"/v1/sources/{first['id']}/versions")
    assert (old["text"], old["current"], new["text"], new["current"]) == (OLD, False, NEW, True)
    assert old["valid_until"] == new["valid_from"]


def test_the_same_content_again_changes_nothing(app):
    first = app.add(OLD, external_id="refunds", metadata={"a": 1})

    assert app.add(OLD, external_id="refunds", metadata={"a": 1}) == {**first, "changed": False}


def test_metadata_that_only_python_takes_for_equal_is_a_change(app):
    app.add(OLD, external_id="refunds", metadata={"a": 1})

    assert app.add(OLD, external_id="refunds", metadata={"a": True})["version"] == 2


def test_fields_left_out_keep_their_values_but_new_text_resets_the_time(owner):
    kept = {"title": "Refunds", "origin": "https://example.com", "metadata": {"a": 1}, "audience": "staff"}
    source = owner.add(OLD, external_id="r", occurred_at="2020-01-01T00:00:00Z", pinned=True, **kept)
    path = f"/v1/sources/{source['id']}"

    owner.ok("PATCH", path, {"expires_at": "2999-01-01T00:00:00Z"})
    assert owner.read(path)["occurred_at"] == "2020-01-01T00:00:00Z"

    owner.add(NEW, external_id="r")
    stored = owner.read(path)
    assert (
        stored.items() >= {**kept, "text": NEW, "pinned": True, "expires_at": "2999-01-01T00:00:00Z"}.items()
    )
    assert datetime.fromisoformat(stored["occurred_at"]) > datetime.now(UTC) - timedelta(minutes=1)


def test_a_wrong_expected_version_is_a_conflict(app):
    app.add(OLD, external_id="refunds", expected_version=0)

    refused = app.post("/v1/sources", json={"text": NEW, "external_id": "refunds", "expected_version": 2})

    assert problem(refused, 409)["code"] == "version_mismatch"
    assert app.add(NEW, external_id="refunds", expected_version=1)["version"] == 2


def test_an_external_id_is_unique_within_its_collection_and_its_case_or_else_its_user(app, outsider):
    homes = [
        {},
        {"collection": "other"},
        {"user_id": "u1"},
        {"user_id": "u2"},
        {"user_id": "u1", "case_id": "c"},
    ]
    ids = [app.add(OLD, external_id="note", **home)["id"] for home in homes]

    assert len({*ids, outsider.add(OLD, external_id="note")["id"]}) == 6
    assert app.add(NEW, external_id="note", case_id="c")["id"] == ids[-1]
    assert app.everything(user_id="u2", scope="own") == {OLD}


@pytest.mark.parametrize("nulls", [{"user_id": None}, {"case_id": None}, {"user_id": None, "case_id": None}])
def test_a_null_user_or_case_does_not_publish_to_everyone(app, nulls):
    assert problem(app.post("/v1/sources", json={"text": OLD, **nulls}), 400)["code"] == "would_be_shared"
    assert app.add(OLD, **{**nulls, "user_id": "u1"})["status"] == "ready"
    assert app.everything() == set()


def test_forgetting_the_user_of_a_private_source_does_not_publish_it(app):
    app.add(OLD, external_id="note", user_id="u1")

    problem(app.post("/v1/sources", json={"text": NEW, "external_id": "note"}), 409)
    assert app.everything() == set()

    app.add(NEW, external_id="note", shared=True)
    assert app.everything() == {NEW}


def test_patch_moves_a_source_and_the_old_scope_loses_it_even_before_it_is_indexed(app):
    path = f"/v1/sources/{app.add(OLD, user_id='u1')['id']}"

    app.ok("PATCH", path, {"user_id": "u2", "wait": False})
    assert app.everything(user_id="u1") == set()

    run_jobs(app.tenant)
    assert (app.everything(user_id="u1"), app.everything(user_id="u2")) == (set(), {OLD})

    problem(app.patch(path, json={"user_id": None}), 400)
    app.ok("PATCH", path, {"shared": True})
    assert app.everything() == {OLD}


def test_a_move_onto_another_source_is_a_conflict(app):
    app.add(OLD, external_id="note", user_id="u1")
    other = app.add(NEW, external_id="note", user_id="u2")

    problem(app.patch(f"/v1/sources/{other['id']}", json={"user_id": "u1"}), 409)
    assert app.everything(user_id="u2") == {NEW}


def test_a_source_is_not_recalled_from_the_moment_it_expires(app):
    end = datetime.now(UTC) + timedelta(days=1)
    app.add(OLD, expires_at=end.isoformat())

    with time_machine.travel(end - timedelta(microseconds=1), tick=False):
        assert app.everything() == {OLD}
    with time_machine.travel(end, tick=False):
        assert app.everything() == app.everything(kind="document") == set()


@pytest.mark.parametrize("way_back", ["restore", "send again"])
def test_what_a_key_withdrew_keeps_its_history_and_can_come_back(app, way_back):
    path = f"/v1/sources/{app.add(OLD, external_id='refunds')['id']}"

    assert app.delete(path).status_code == app.delete(path).status_code == 204
    assert app.everything() == set()
    assert (app.read(path)["state"], app.read(path)["text"]) == ("withdrawn", OLD)
    problem(app.patch(path, json={"title": "Refunds"}), 409)

    back = app.ok("POST", f"{path}/restore") if way_back == "restore" else app.add(OLD, external_id="refunds")
    assert (back["state"], back["changed"], app.everything()) == ("active", True, {OLD})


def test_what_a_member_withdrew_stays_blocked_until_other_text_arrives(app, operator):
    source = app.add(OLD, external_id="refunds")
    withdraw(actor=operator, source_id=source["id"])
    app.ok("DELETE", f"/v1/sources/{source['id']}")

    again = app.add(OLD, external_id="refunds", title="Another title")
    assert (again["state"], again["changed"], app.everything()) == ("blocked", False, set())
    problem(app.post(f"/v1/sources/{source['id']}/restore"), 403)

    assert app.add(NEW, external_id="refunds")["state"] == "active"
    assert app.everything() == {NEW}


def test_a_member_can_restore_what_was_blocked(app, operator):
    source = app.add(OLD)
    withdraw(actor=operator, source_id=source["id"])

    restore(actor=operator, source_id=source["id"])

    assert app.everything() == {OLD}


def test_sending_the_old_text_again_does_not_undo_a_members_correction(app, operator):
    source = app.add(OLD, external_id="refunds")
    amend(actor=operator, source_id=source["id"], draft=Draft(text=NEW))

    assert app.add(OLD, external_id="refunds")["changed"] is False
    assert app.everything() == {NEW}


def test_a_key_can_neither_read_nor_write_an_audience_that_it_was_not_granted(owner, app):
    source = owner.add(OLD, external_id="note", audience="staff")
    path = f"/v1/sources/{source['id']}"

    problem(app.post("/v1/sources", json={"text": NEW, "audience": "staff"}), 403)
    problem(app.post("/v1/sources", json={"text": NEW, "external_id": "note", "audience": None}), 403)
    for refused in (app.get(path), app.get(f"{path}/versions"), app.delete(path), app.patch(path, json={})):
        problem(refused, 404)
    assert (app.listed("/v1/sources"), app.read("/v1/stats")["sources"]) == ([], 0)
    assert Api(app.tenant, "app", audiences=["staff"]).read(path)["text"] == OLD


def test_a_list_shows_an_app_only_the_user_that_it_names(owner, app):
    app.add("shared")
    app.add("first", user_id="u1")
    app.add("second", user_id="u2", case_id="c1")

    def texts(api, **wanted):
        return [source["text"] for source in api.listed("/v1/sources", limit=2, **wanted)]

    assert texts(owner) == ["shared", "first", "second"]
    assert texts(app) == ["shared"]
    assert texts(app, user_id="u1") == texts(owner, user_id="u1") == ["first"]
    assert texts(app, case_id="c1") == ["second"]
    assert texts(app, user_id="nobody") == texts(owner, kind="turn") == []


def test_a_batch_is_answered_in_order(app):
    sources = [{"text": OLD, "external_id": "a"}, {"text": "Other"}, {"text": NEW, "external_id": "a"}]

    results = app.add_all(sources)

    assert [(each["external_id"], each["version"]) for each in results] == [("a", 1), (None, 1), ("a", 2)]
    assert app.everything() == {"Other", NEW}


@pytest.mark.parametrize(
    ("fault", "status", "field"),
    [({"text": " \n"}, 400, "text"), ({"expected_version": 5}, 409, "expected_version")],
)
def test_a_faulty_batch_stores_nothing_and_names_every_item_at_fault(app, fault, status, field):
    good = {"text": OLD, "case_id": "c1"}

    refused = app.post("/v1/sources/batch", json={"sources": [good, good | fault, good, good | fault]})

    assert set(problem(refused, status)["errors"]) == {f"sources[1].{field}", f"sources[3].{field}"}
    assert (app.read("/v1/stats")["sources"], app.listed("/v1/cases")) == (0, [])


def test_stats_count_the_tenant_or_one_user(app):
    app.add(OLD)
    app.say("Hello", {"role": "system", "content": "Be brief."}, user_id="u1")
    app.ok("DELETE", f"/v1/sources/{app.add(NEW)['id']}")
    app.add("Later", wait=False)

    counts = {
        "sources": 4,
        "documents": 2,
        "turns": 2,
        "chunks": 2,
        "pending": 1,
        "failed": 0,
        "withdrawn": 1,
    }
    assert app.read("/v1/stats").items() >= {**counts, "embedder": "local/all-MiniLM-L6-v2"}.items()
    assert app.read("/v1/stats", user_id="u1").items() >= {"sources": 2, "chunks": 1, "pending": 0}.items()
