import hashlib
import threading

import pytest

from audit.forgetting import spoken
from audit.users.merge import IN_A_SCOPE, OF_A_USER, QUEUED, REBUILT
from recall.indexing import facts
from recall.models import EndUser, Receipt, Scope, Session, Version
from recalld_core.db.isolation import in_tenant
from recalld_core.db.roles import owner_connection, tenant_tables
from tests.audit.independent_checker import first_bad_entry
from tests.feedback.scoring_runs import score, tell, usage
from tests.fixtures import Api, at_once, problem, run_jobs

NOTHING = dict.fromkeys(("turns", "documents", "facts", "cases", "sessions", "recalls"), 0)
NUTS = "I am allergic to walnuts."


def merge(api, visitor="visitor", account="ann"):
    return api.ok("POST", "/v1/users/merge", {"from": visitor, "into": account})


def texts(api, user_id, **query):
    listed = api.listed("/v1/sources", user_id=user_id, **query)
    return [api.read(f"/v1/sources/{source['id']}")["text"] for source in listed]


def first_bad(owner):
    found = owner.ok("POST", "/v1/ledger/verify", {})["first_bad_entry"]
    with owner_connection().cursor() as cursor:
        assert first_bad_entry(cursor, owner.tenant.id) == found
    return found


def test_users_are_listed_with_their_counts_and_last_activity(owner, app, outsider, clock):
    app.say(NUTS, "Where is the parcel?", user_id="ann", session_id="s1", case_id="c1")
    owner.add("A note for staff.", user_id="ann", audience="staff")
    app.ok("DELETE", f"/v1/sources/{app.add('Withdrawn.', user_id='ann')['id']}")
    clock.shift(60)
    app.recall("parcel", user_id="bo")

    bo, ann = owner.listed("/v1/users")

    assert ann["counts"] == {"turns": 2, "documents": 1, "facts": 1, "cases": 1, "sessions": 1, "recalls": 0}
    assert bo["counts"] == NOTHING | {"recalls": 1}
    assert (ann["last_active_at"], bo["last_active_at"]) == ("2030-01-07T09:00:00Z", "2030-01-07T09:01:00Z")
    assert owner.listed("/v1/users", q="AN") == [ann]
    assert app.listed("/v1/users", user_id="ann")[0]["counts"]["documents"] == 0
    assert outsider.listed("/v1/users") == []


def test_sources_are_searched_by_the_words_of_their_latest_version(app):
    app.add("Damaged parcels are replaced.", external_id="a")
    app.add("A parcel is damaged.", external_id="b")
    app.add("Parcels take three days.", external_id="b", title="Delivery times")
    app.say("My parcel is damaged.", user_id="ann")

    def found(q, **query):
        return [each["external_id"] for each in app.listed("/v1/sources", q=q, **query)]

    assert found("parcel damage") == ["a"]
    assert found("livery") == ["b"]
    assert found("parcel damage", user_id="ann") == [None]
    assert found("%") == []


def test_a_merge_moves_everything_and_the_ledger_verifies(owner, app):
    app.say("I have a question about a lamp.", user_id="ann")
    app.say({"role": "user", "content": NUTS, "name": "visitor"}, user_id="visitor", session_id="s1")
    app.say("The kettle leaks.", user_id="visitor", case_id="c1")
    [secret] = app.say("The spare key is under the mat.", user_id="visitor", session_id="s2")
    owner.add("Was rude on the phone.", user_id="visitor", audience="staff")
    app.ok("POST", "/v1/forget", {"user_id": "visitor", "source_id": secret["id"]})
    app.ok("PUT", "/v1/profile/time-zone", {"user_id": "visitor", "time_zone": "Europe/Lisbon"})
    owner.ok("POST", "/v1/holds", {"user_id": "visitor"})
    sealed = tell(app, "what leaks?", naming="The kettle leaks.", user_id="visitor")
    score(owner)
    learned, then = usage(app, "The kettle leaks."), owner.read("/v1/ledger/checkpoint")["at"]
    app.recall("nuts", user_id="visitor", session_id="s1")
    assert app.everything(user_id="ann") == {"I have a question about a lamp."}  # This fills the cache.

    moved = merge(app)["moved"]

    assert moved == {"turns": 2, "documents": 0, "facts": 1, "cases": 1, "sessions": 1, "recalls": 2}
    assert [(user["user_id"], user["time_zone"]) for user in owner.listed("/v1/users")] == [
        ("ann", "Europe/Lisbon")
    ]
    theirs = {"I have a question about a lamp.", NUTS, "The kettle leaks."}
    assert app.everything(user_id="ann") == owner.everything(user_id="ann", as_of=then) == theirs
    assert "Was rude on the phone." in owner.everything(user_id="ann", audiences=["staff"])
    assert [fact["text"] for fact in app.listed("/v1/profile", user_id="ann")] == [NUTS]
    assert [each["user_id"] for each in owner.listed("/v1/holds") + owner.listed("/v1/forgettings")] == [
        "ann"
    ] * 2
    receipt = owner.read(f"/v1/recalls/{sealed['recall_id']}")
    assert receipt["user_id"] == "ann"
    assert usage(app, "The kettle leaks.") == learned
    assert "visitor" not in str(app.listed("/v1/sources", user_id="ann"))
    assert app.everything(user_id="visitor") == set()
    assert first_bad(owner) is None


def test_afterwards_erasing_the_visitor_takes_nothing_and_erasing_the_account_takes_all(owner):
    owner.say(NUTS, user_id="visitor", session_id="s1", case_id="c1")
    tell(owner, "nuts", naming=NUTS, user_id="visitor")
    score(owner)
    merge(owner)
    merge(owner, "ann", "anna")

    assert not any(owner.ok("POST", "/v1/erasures", {"user_id": "visitor"})["counts"].values())
    assert texts(owner, "anna") == [NUTS]
    assert first_bad(owner) is None
    owner.ok("POST", "/v1/erasures", {"user_id": "anna"})

    with in_tenant(owner.tenant.id):
        assert not any(model.objects.exists() for model in (EndUser, Session, Receipt, *IN_A_SCOPE))
    assert owner.listed("/v1/cases") == []
    assert first_bad(owner) is None


def test_clashing_ids_keep_both_and_a_session_that_spans_the_sign_in_stays_in_order(owner):
    def turn(text, external_id):
        return {"role": "user", "content": text, "external_id": external_id}

    owner.add("The account's notes.", external_id="notes", user_id="ann")
    owner.add("The visitor's notes.", external_id="notes", user_id="visitor")
    owner.say(turn("First.", "m1"), turn("Second.", "m2"), user_id="visitor", session_id="s")
    owner.say(turn("Third.", "m1"), user_id="ann", session_id="s")

    merge(owner)

    assert not owner.say(turn("Second.", "m2"), user_id="ann", session_id="s")[0]["changed"]
    assert not owner.say(turn("Third.", "m1"), user_id="ann", session_id="s")[0]["changed"]
    owner.say("Fourth.", user_id="ann", session_id="s")
    assert texts(owner, "ann", session_id="s") == ["First.", "Second.", "Third.", "Fourth."]
    owner.add("New notes.", external_id="notes", user_id="ann")
    assert texts(owner, "ann", kind="document") == ["New notes.", "The visitor's notes."]
    manifest = {"notes": hashlib.sha256(b"New notes.").hexdigest()}
    synced = owner.ok(
        "POST", "/v1/sources/sync", {"collection": "default", "user_id": "ann", "manifest": manifest}
    )
    assert synced["changed"] == []
    assert first_bad(owner) is None


def test_a_source_that_once_moved_between_the_two_users_keeps_both_versions(owner):
    [said] = owner.say("The kettle leaks.", user_id="visitor", session_id="s")
    owner.ok("PATCH", f"/v1/sources/{said['id']}", {"user_id": "ann"})

    merge(owner)

    assert [each["user_id"] for each in owner.listed(f"/v1/sources/{said['id']}/versions")] == ["ann"] * 2
    assert owner.everything(user_id="ann") == {"The kettle leaks."}
    assert first_bad(owner) is None


@pytest.mark.parametrize(
    ("model", "change"), [(Version, {"title": "Forged"}), (Receipt, {"query": "Forged"})]
)
@pytest.mark.parametrize("before", [True, False])
def test_a_merge_hides_no_tampering(owner, model, change, before):
    owner.say("The kettle leaks.", user_id="visitor")
    owner.recall("kettle", user_id="visitor")
    owner.read("/v1/ledger/checkpoint")
    if not before:
        merge(owner)
    with in_tenant(owner.tenant.id):
        model.objects.update(**change)
    merge(owner)

    assert first_bad(owner) is not None


def test_a_merge_that_makes_no_sense_moves_nothing(owner):
    owner.say("Hello.", user_id="visitor")
    assert "into" in problem(owner.post("/v1/users/merge", json={"from": "a", "into": "a"}), 400)["errors"]
    assert merge(owner, "stranger")["moved"] == NOTHING
    owner.ok("POST", "/v1/erasures", {"user_id": "visitor", "wait": False})

    refused = owner.post("/v1/users/merge", json={"from": "visitor", "into": "ann"})

    assert problem(refused, 409)["code"] == "being_erased"
    run_jobs(owner.tenant)
    assert owner.listed("/v1/users") == []


def test_a_turn_that_is_being_indexed_during_the_merge_arrives_with_its_fact(owner, monkeypatch):
    notice = facts.notice

    def notice_and_merge(*arguments, **options):
        noticed = notice(*arguments, **options)
        at_once(1, lambda _: merge(owner))
        return noticed

    monkeypatch.setattr(facts, "notice", notice_and_merge)

    assert owner.say(NUTS, user_id="visitor")[0]["status"] == "ready"

    assert owner.everything(user_id="ann") == {NUTS}
    assert [fact["text"] for fact in owner.listed("/v1/profile", user_id="ann")] == [NUTS]
    assert first_bad(owner) is None


def test_a_request_to_forget_is_obeyed_though_a_merge_arrives_meanwhile(owner, monkeypatch):
    owner.say("I keep bees.", user_id="visitor")
    read, merging = (
        spoken.read_conversations,
        threading.Thread(target=at_once, args=[1, lambda _: merge(owner)]),
    )

    def read_and_let_a_merge_try(*arguments, **options):
        history = read(*arguments, **options)
        merging.start()
        merging.join(timeout=1)
        return history

    monkeypatch.setattr(spoken, "read_conversations", read_and_let_a_merge_try)

    owner.say("Forget what I told you about bees.", user_id="visitor")
    merging.join()

    assert owner.everything(user_id="ann") == set()
    assert [each["user_id"] for each in owner.listed("/v1/forgettings")] == ["ann"]


def test_a_merge_under_concurrent_writes_loses_nothing(owner):
    writers, turns_each, finished = ("visitor", "visitor", "ann"), 6, threading.Semaphore(0)

    def work(number):
        api = Api(owner.tenant, "app")
        if number == len(writers):
            moved = []
            for _ in writers:
                while not finished.acquire(timeout=0.1):
                    moved.append(merge(api)["moved"]["turns"])
            return moved
        try:
            for n in range(turns_each):
                api.say(f"I am allergic to nut {number}-{n}.", user_id=writers[number], session_id="s")
                api.recall("nuts", user_id=writers[number], session_id="s")
        finally:
            finished.release()
        return None

    moved = at_once(len(writers) + 1, work)[-1]
    merge(owner)

    assert sum(map(bool, moved)) > 1, "The merges did not overlap the writes."
    [ann] = owner.listed("/v1/users")
    total = len(writers) * turns_each
    assert ann["counts"] == NOTHING | {"turns": total, "facts": total, "recalls": total, "sessions": 1}
    said = texts(owner, "ann", session_id="s")
    for number in range(len(writers)):
        own = [text for text in said if f" {number}-" in text]
        assert own == [f"I am allergic to nut {number}-{n}." for n in range(turns_each)]
    assert owner.read("/v1/stats")["chunks"] == total
    assert first_bad(owner) is None


def test_a_merge_knows_every_table_that_names_a_user_or_a_scope(database):
    def having(column):
        return {model for model in tenant_tables() if column in (each.attname for each in model._meta.fields)}

    assert having("user_id") == {*OF_A_USER, Scope, Session}
    assert having("scope_id") == {*IN_A_SCOPE, *REBUILT, *QUEUED}
