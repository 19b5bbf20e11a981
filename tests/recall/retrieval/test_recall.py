from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from recall.embedders import EmbedderUnavailable, get_embedder
from recall.models import Receipt
from recall.retrieval.results import answer_of
from recalld_core.db.isolation import in_tenant
from tests.fixtures import Api, problem

UNRELATED = [
    "The office plants are watered on Tuesdays and Fridays.",
    "Parking permits for the north lot are renewed in January.",
    "The fire drill is at ten o'clock on the first Monday of the quarter.",
    "Our logo must never be stretched or shown on a red background.",
    "New laptops come with disk encryption already switched on.",
    "The summer party will be held in the botanical garden.",
    "Meeting room B has a broken projector.",
    "Cyclists can use the showers in the basement.",
    "Passwords must be at least twelve characters long.",
    "The canteen serves a vegetarian dish every day.",
    "Annual leave can be carried over until the end of March.",
    "The warehouse forklift needs its battery replaced.",
    "Visitors sign in at reception and wear a badge.",
    "The mobile app's next release adds a dark theme.",
    "Recycling bins are emptied on Thursday evenings.",
    "The book club is reading a history of the Silk Road.",
    "Our website is being translated into Portuguese.",
    "First-aid kits hang beside each lift.",
    "Interview panels need at least three people.",
    "The roof will be inspected after the storm season.",
]
CHASING = "Payment chasing: when a customer has not paid after 30 days, send a reminder, then phone them."


def test_a_note_is_found_by_its_meaning_among_twenty_others(app):
    app.add_all([{"text": text} for text in [*UNRELATED[:10], CHASING, *UNRELATED[10:]]])

    assert app.texts("client invoice delays")[0] == CHASING


def test_an_exact_match_comes_first_and_a_higher_threshold_removes_the_weakest(app):
    app.add_all([{"text": text} for text in UNRELATED])

    results = app.recall(UNRELATED[3], threshold=-1, top_k=20)["results"]

    assert (results[0]["text"], len(results)) == (UNRELATED[3], 20)
    assert results[0]["similarity"] == pytest.approx(1, abs=0.03)
    third = sorted((result["similarity"] for result in results), reverse=True)[2]
    strict = app.recall(UNRELATED[3], threshold=third, top_k=20)["results"]
    assert {r["text"] for r in strict} == {r["text"] for r in results if r["similarity"] >= third}
    assert len(strict) == 3


def test_an_empty_answer_says_why(app):
    def reason(query, **fields):
        answer = app.recall(query, **fields)
        assert (answer["results"], answer["context"]) == ([], None)
        return answer["empty_reason"]

    assert reason("late payments") == "no_memory"
    app.add(CHASING)
    assert reason("the moons of Jupiter") == "below_floor"
    assert reason("late payments", threshold=0.95) == "below_threshold"
    assert reason("late payments", max_tokens=10) == "over_budget"
    assert app.recall("late payments")["empty_reason"] is None


def test_the_tenants_settings_are_the_defaults(owner):
    owner.add_all([{"text": text} for text in UNRELATED])

    assert len(owner.texts("office", threshold=-1)) == 5
    owner.ok("PATCH", "/v1/settings", {"top_k": 8, "threshold": 0.99})
    assert owner.recall("office")["empty_reason"] == "below_threshold"
    assert len(owner.texts("office", threshold=-1)) == 8


def test_a_chunk_older_than_90_days_loses_15_percent(app):
    now = datetime.now(UTC)
    ages = {"edge": timedelta(days=90), "past": timedelta(days=90, seconds=1)}
    app.add_all(
        [{"text": CHASING, "external_id": k, "occurred_at": str(now - age)} for k, age in ages.items()]
    )

    with time_machine.travel(now, tick=False):
        edge, past = app.recall("unpaid bills")["results"]

    assert (edge["external_id"], past["external_id"]) == ("edge", "past")
    assert past["score"] == pytest.approx(0.85 * edge["score"])
    assert past["similarity"] == edge["similarity"]


STORED = {
    "shared": {},
    "u1": {"user_id": "u1"},
    "u1 in c1": {"user_id": "u1", "case_id": "c1"},
    "u1 in c2": {"user_id": "u1", "case_id": "c2"},
    "u2 in c1": {"user_id": "u2", "case_id": "c1"},
    "u2": {"user_id": "u2"},
    "staff": {"audience": "staff"},
    "staff on c1": {"case_id": "c1", "audience": "staff"},
}
BOTH = {"user_id": "u1", "case_id": "c1"}


def unreachable(text):
    raise EmbedderUnavailable


def test_each_scope_sees_just_what_it_should_by_every_path(owner, outsider, monkeypatch):
    owner.add_all([{"text": text, **home} for text, home in STORED.items()])
    outsider.add_all([{"text": f"another tenant's {text}", **home} for text, home in STORED.items()])
    sees = [
        ({}, {"shared"}),
        ({"user_id": "nobody", "case_id": "none"}, {"shared"}),
        ({"user_id": "u1"}, {"shared", "u1", "u1 in c1", "u1 in c2"}),
        ({"case_id": "c1"}, {"shared", "u1 in c1", "u2 in c1"}),
        (BOTH, {"shared", "u1", "u1 in c1", "u1 in c2", "u2 in c1"}),
        ({**BOTH, "scope": "case"}, {"shared", "u1", "u1 in c1", "u2 in c1"}),
        ({"user_id": "u2", "scope": "own"}, {"u2", "u2 in c1"}),
        ({"scope": "own"}, set()),
        ({"scope": "tenant"}, set(STORED) - {"staff", "staff on c1"}),
        ({"audiences": ["staff"]}, {"shared", "staff"}),
        ({"case_id": "c1", "scope": "own", "audiences": ["staff"]}, {"u1 in c1", "u2 in c1", "staff on c1"}),
    ]

    now = datetime.now(UTC).isoformat()
    for path in ({}, {"as_of": now}, {"include_archived": True}, {"filters": {"a": {"exists": False}}}):
        assert [(asked, owner.everything(**asked, **path)) for asked, _ in sees] == sees

    monkeypatch.setattr(get_embedder(owner.tenant.embedder), "attempt_query", unreachable)
    every_word = " ".join(STORED)
    assert [(asked, set(owner.texts(every_word, top_k=100, **asked))) for asked, _ in sees] == sees


@pytest.mark.parametrize(
    ("asked", "grants"),
    [({"scope": "tenant"}, {"tenant_scope": True}), ({"audiences": ["staff"]}, {"audiences": ["staff"]})],
)
def test_an_app_key_reaches_further_only_when_granted(app, asked, grants):
    problem(app.post("/v1/recall", json={"query": "anything", **asked}), 403)
    assert Api(app.tenant, "app", **grants).recall("anything", **asked)["empty_reason"] == "no_memory"


def test_collections_kind_and_times_narrow_a_recall(app):
    app.add("March", collection="a", occurred_at="2026-03-01T00:00:00Z")
    app.add("April", collection="b", occurred_at="2026-03-31T17:00:00-07:00")
    app.say({"role": "user", "content": "May", "occurred_at": "2026-05-01T00:00:00"}, user_id="u1")

    def seen(**fields):
        return app.everything(user_id="u1", **fields)

    assert seen(collections=["b"]) == {"April"}
    assert seen(kind="turn") == {"May"}
    assert seen(since="2026-04-01T02:00:00+02:00") == {"April", "May"}
    assert seen(until="2026-04-01") == {"March"}
    assert app.recall("April", top_k=1)["results"][0]["occurred_at"] == "2026-04-01T00:00:00Z"


def test_the_sessions_own_copy_of_the_query_is_not_a_result(app):
    question = "How do I reset my password?"
    app.say(question, user_id="u1", session_id="earlier")
    [echo] = app.say(question, user_id="u1", session_id="now")

    results = app.recall(question, user_id="u1", session_id="now", threshold=-1)["results"]

    assert [result["text"] for result in results] == [question]
    assert results[0]["source_id"] != echo["id"]


def test_skip_recent_leaves_out_the_turns_that_the_prompt_holds(app):
    app.say("one", "two", "three", user_id="u1", session_id="s")
    app.say("someone else's", user_id="u2", session_id="s")

    assert app.everything(user_id="u1", session_id="s", skip_recent=2) == {"one"}


def test_as_of_recalls_what_was_held_then(owner, app):
    owner.add("Refunds take 30 days.", external_id="refunds")
    between = datetime.now(UTC).isoformat()
    owner.add("Refunds take 14 days.", external_id="refunds")

    assert owner.everything(as_of=between) == {"Refunds take 30 days."}
    assert owner.everything(as_of="2001-01-01T00:00:00Z") == set()
    problem(app.post("/v1/recall", json={"query": "refunds", "as_of": between}), 403)
    refused = problem(owner.post("/v1/recall", json={"query": "refunds", "as_of": "2026-03-03"}), 400)
    assert "2026-03-03T00:00:00Z" in refused["detail"]
    assert "2026-03-04T00:00:00Z" in refused["detail"]


def test_an_answer_goes_stale_when_what_it_drew_on_changes(app, owner):
    app.add("Refunds take 30 days.", external_id="refunds")
    asked = app.recall("how long do refunds take?")
    linked = {"role": "assistant", "content": "Thirty days.", "recall_ids": [asked["recall_id"]]}
    app.say(linked, {"role": "assistant", "content": "A month."}, "Thanks.", user_id="u1")

    def bases():
        answer = owner.recall(
            "days", user_id="u1", scope="own", threshold=-1, as_of=datetime.now(UTC).isoformat()
        )
        return {result["text"]: result["basis"] for result in answer["results"]}, answer["context"]

    app.add("Refunds take 30 days.", external_id="refunds", title="Only the title changes")
    assert bases()[0] == {"Thirty days.": "current", "A month.": "unknown", "Thanks.": None}
    app.add("Refunds take 14 days.", external_id="refunds")
    assert bases()[0]["Thirty days."] == "stale"
    assert "assistant [stale]: Thirty days." in bases()[1]


def test_every_recall_leaves_a_receipt_from_which_its_context_is_rendered_again(app):
    source = app.add(CHASING, external_id="chasing")
    found = app.recall("late payments", user_id="u1", session_id="s1", top_k=3)
    empty = Api(app.tenant, "auditor").recall("the moons of Jupiter")
    app.ok("PATCH", f"/v1/sources/{source['id']}", {"text": "Something else.", "external_id": "renamed"})

    with in_tenant(app.tenant.id):
        first, second = Receipt.objects.order_by("at")
        assert (first.query, first.user.external_id, first.request) == ("late payments", "u1", {"top_k": 3})
        assert (first.actor, first.purpose, first.learn) == (f"key:{app.key.id}", "live", True)
        assert answer_of(first).context == found["context"]
        assert str(second.id) == empty["recall_id"]
        assert (second.purpose, second.learn, second.empty_reason) == ("audit", False, "below_floor")
