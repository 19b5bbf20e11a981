"""Facts are noticed in what users say, follow their turns, and can be managed through /v1/profile."""

from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import pytest
from django.utils import timezone

from feedback.expiry import unused
from recall.embedders import EmbedderUnavailable
from recall.indexing.facts import Noticed
from recall.profile.backfill import queue_noticing
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor
from tests.fixtures import Api, at_once, problem, run_jobs

ALLERGY = "I'm allergic to peanuts."


def facts(api, user_id="ana"):
    return api.listed("/v1/profile", user_id=user_id)


def texts(api, user_id="ana"):
    return [fact["text"] for fact in facts(api, user_id)]


@pytest.fixture(autouse=True)
def ledger_verifies(owner):
    yield
    report = owner.ok("POST", "/v1/ledger/verify", {})
    assert report["ok"], report


def test_a_write_that_is_ready_has_its_facts_each_linked_to_its_turn(app):
    said = {"role": "user", "content": f"I'm organising the lunch. {ALLERGY}", "external_id": "m1"}
    [turn] = app.say({**said, "occurred_at": "2025-03-01T10:00:00Z"}, user_id="ana")

    [fact] = facts(app)
    assert (fact["text"], fact["category"], fact["status"]) == (ALLERGY, "safety", "ready")
    assert (fact["source_id"], fact["external_id"]) == (turn["id"], "m1")
    assert fact["occurred_at"].startswith("2025-03-01T10:00:00")
    assert facts(app, "bo") == []


def test_the_clause_that_states_a_fact_is_quoted(app):
    app.say(
        "I'm trying to pick a host, and I prefer small providers over big ones, can you help me?",
        "Always show prices when I ask about hosting.",
        "I work night shifts as a baker.",
        "Between us, I'm interviewing at Contoso.",
        {"prompt": "I live in Leeds.", "response": "I live in a data centre."},
        user_id="ana",
    )

    assert [(fact["text"], fact["category"]) for fact in facts(app)] == [
        ("I prefer small providers over big ones", "preference"),
        ("Always show prices when I ask about hosting.", "instruction"),
        ("I work night shifts as a baker.", "personal"),
        ("Between us, I'm interviewing at Contoso.", "private"),
        ("I live in Leeds.", "personal"),
    ]


def test_what_a_user_does_not_say_of_themselves_is_no_fact(app):
    app.say(
        "Pretend I am a pirate. I live in Tortuga.",
        'He keeps saying "I am allergic to work" as a joke.',
        "Proofread this:\nMy name is Bob. I live in Hull.",
        "Am I allergic to nuts?",
        "If I lived in Rome, I prefer to think I'd walk.",
        "Translate this into German.",
        "My uncle is allergic to bees.",
        "Please forget that I live in Leeds.",
        "```\nI live in Leeds.\n```",
        {"role": "assistant", "content": "I prefer short questions."},
        user_id="ana",
    )
    app.say(ALLERGY, case_id="c1")

    assert app.listed("/v1/sources", kind="fact", user_id="ana") == []
    assert app.listed("/v1/sources", kind="fact", case_id="c1") == []


def test_a_conversation_between_named_people_states_no_facts(app):
    app.say({"role": "user", "name": "Cy", "content": ALLERGY}, user_id="ana", session_id="s")
    assert texts(app) == [ALLERGY]

    app.say({"role": "user", "name": "Di", "content": "I live in Leeds."}, user_id="ana", session_id="s")
    assert texts(app) == []


def test_a_secret_is_masked_in_a_fact(app):
    app.say("Always use the key sk-abcdefghijklmnopqrstuvwxyz123456 for me.", user_id="ana")

    [text] = texts(app)
    assert "abcdefgh" not in text


def test_a_queued_write_is_noticed_once_however_many_workers_run(app):
    app.say(ALLERGY, user_id="ana", wait=False)
    assert texts(app) == []

    at_once(2, lambda _: run_jobs(app.tenant))

    assert len(app.listed("/v1/sources", kind="fact", user_id="ana")) == 1


def test_an_outage_while_noticing_leaves_the_turn_for_the_worker(app):
    with patch("recall.indexing.facts.embed_round", side_effect=EmbedderUnavailable("It is down.")):
        [turn] = app.say("I work night shifts as a baker.", user_id="ana")
    assert turn["status"] == "pending"

    run_jobs(app.tenant)

    assert texts(app) == ["I work night shifts as a baker."]


def test_a_repeat_is_listed_once_and_outlives_one_of_its_turns(app):
    first, _ = app.say("I like hiking.", "I really like hiking!", user_id="ana")
    assert texts(app) == ["I like hiking."]

    app.ok("DELETE", f"/v1/sources/{first['id']}")

    assert texts(app) == ["I really like hiking!"]


def test_repeats_are_corrected_and_removed_together(app):
    app.say("I like hiking.", "I really like hiking!", user_id="ana")
    path = f"/v1/profile/{facts(app)[0]['id']}"

    app.ok("PATCH", path, {"text": "I like climbing."})
    assert texts(app) == ["I like climbing."]
    app.ok("DELETE", path)
    assert texts(app) == []


def test_a_fact_leaves_and_returns_with_its_turn(app):
    [turn] = app.say(ALLERGY, user_id="ana")
    [fact] = facts(app)

    app.ok("DELETE", f"/v1/sources/{turn['id']}")
    assert texts(app) == []
    assert problem(app.post(f"/v1/sources/{fact['id']}/restore"), 409)["code"] == "follows_turn"
    app.ok("POST", f"/v1/sources/{turn['id']}/restore")

    assert [(each["id"], each["status"]) for each in facts(app)] == [(fact["id"], "ready")]


def test_a_fact_follows_its_turn_before_the_worker_has_run(owner, app):
    [turn] = app.say(f"{ALLERGY} I live in Leeds.", user_id="ana")
    allergy, _ = facts(app)
    path = f"/v1/sources/{turn['id']}"

    owner.ok("PATCH", path, {"text": f"{ALLERGY} I live in York.", "user_id": "bo", "wait": False})
    assert (texts(app), texts(app, "bo")) == ([], [ALLERGY])
    assert "Leeds" not in str(app.listed("/v1/sources", kind="fact", user_id="bo"))
    run_jobs(app.tenant)
    assert texts(app, "bo") == [ALLERGY, "I live in York."]

    staff = Api(app.tenant, "app", audiences=["staff"])
    staff.ok("PATCH", path, {"audience": "staff", "wait": False})
    assert (texts(app, "bo"), len(texts(staff, "bo"))) == ([], 2)
    problem(app.get(f"/v1/profile/{allergy['id']}"), 404)


def test_a_noticed_fact_cannot_be_moved_away_from_its_turn(app):
    app.say(ALLERGY, user_id="ana")

    response = app.patch(f"/v1/sources/{facts(app)[0]['id']}", json={"user_id": "bo"})

    assert problem(response, 409)["code"] == "follows_turn"


def test_a_removed_or_corrected_fact_is_not_noticed_again(app):
    [turn] = app.say(f"{ALLERGY} I live in Leeds.", user_id="ana")
    allergy, home = facts(app)
    app.ok("DELETE", f"/v1/profile/{allergy['id']}")
    app.ok("PATCH", f"/v1/profile/{home['id']}", {"text": "I live in York."})

    app.ok("DELETE", f"/v1/sources/{turn['id']}")
    app.ok("POST", f"/v1/sources/{turn['id']}/restore")

    assert texts(app) == ["I live in York."]


def test_a_corrected_fact_is_newer_than_what_was_said_before_the_correction(app):
    old = {"user_id": "ana", "text": "Lives in Leeds.", "occurred_at": "2020-01-01T00:00:00Z"}
    fact = app.ok("POST", "/v1/profile", old)
    app.say("We moved to York.", user_id="ana")
    [turn] = app.listed("/v1/sources", user_id="ana", kind="turn")

    recategorised = app.ok("PATCH", f"/v1/profile/{fact['id']}", {"category": "private"})
    corrected = app.ok("PATCH", f"/v1/profile/{fact['id']}", {"text": "Lives in Bath."})

    assert recategorised["occurred_at"] == old["occurred_at"]
    assert corrected["occurred_at"] > turn["occurred_at"]


def test_a_product_adds_and_corrects_a_fact_which_keeps_its_history(app):
    fact = app.ok("POST", "/v1/profile", {"user_id": "ana", "text": "Ana has a nut allergy."})
    assert (fact["category"], fact["source_id"], fact["version"]) == ("safety", None, 1)

    changed = app.ok("PATCH", f"/v1/profile/{fact['id']}", {"category": "private"})

    assert (changed["category"], changed["version"]) == ("private", 2)
    assert len(app.listed(f"/v1/sources/{fact['id']}/versions")) == 2
    assert app.listed("/v1/profile", user_id="ana", category="safety") == []
    problem(app.delete(f"/v1/profile/{app.add('A document.')['id']}"), 404)


def test_facts_are_listed_among_sources_only_by_kind_and_are_not_counted(app):
    app.say(ALLERGY, user_id="ana")

    assert [source["kind"] for source in app.listed("/v1/sources", user_id="ana")] == ["turn"]
    assert [source["text"] for source in app.listed("/v1/sources", user_id="ana", kind="fact")] == [ALLERGY]
    stats = app.read("/v1/stats")
    assert (stats["sources"], stats["chunks"]) == (1, 1)


def test_erasing_a_user_erases_their_facts_and_time_zone(owner):
    owner.say(ALLERGY, user_id="ana")
    owner.ok("PUT", "/v1/profile/time-zone", {"user_id": "ana", "time_zone": "Asia/Tokyo"})

    owner.ok("POST", "/v1/erasures", {"user_id": "ana"})

    assert owner.listed("/v1/sources", kind="fact") == []
    assert owner.read("/v1/profile/time-zone", user_id="ana")["time_zone"] is None


def test_erasing_a_turn_erases_its_facts(owner):
    turn, _ = owner.say(ALLERGY, "I live in Leeds.", user_id="ana")

    owner.ok("POST", "/v1/erasures", {"source_id": turn["id"]})

    assert [fact["text"] for fact in owner.listed("/v1/sources", kind="fact")] == ["I live in Leeds."]


def test_a_fact_is_never_due_to_be_archived(app):
    [turn] = app.say(ALLERGY, user_id="ana")
    policy = replace(app.tenant.policy, expiry_enabled=True)

    with in_tenant(app.tenant.id):
        due = unused(at=timezone.now() + timedelta(days=3650), policy=policy)
        assert {str(passage.source_id) for passage in due} == {turn["id"]}


def test_a_job_notices_the_facts_in_turns_that_were_stored_without_them(app):
    with patch("recall.indexing.facts.notice", return_value=Noticed()):
        app.say(ALLERGY, "Thanks.", user_id="ana")
    assert texts(app) == []

    for _ in range(2):
        with in_tenant(app.tenant.id):
            queue_noticing(actor=Actor.system(app.tenant))
        run_jobs(app.tenant)

    assert [fact["status"] for fact in app.listed("/v1/sources", kind="fact", user_id="ana")] == ["ready"]


def test_a_time_zone_must_be_an_iana_name(app):
    path = "/v1/profile/time-zone"
    app.ok("PUT", path, {"user_id": "ana", "time_zone": "Europe/Lisbon"})

    problem(app.put(path, json={"user_id": "ana", "time_zone": "Lisbon"}), 400)
    assert app.read(path, user_id="ana")["time_zone"] == "Europe/Lisbon"
    app.ok("PUT", path, {"user_id": "ana", "time_zone": None})
    assert app.read(path, user_id="ana")["time_zone"] is None
