import uuid
from datetime import timedelta

import pytest

from feedback.models import Signal
from feedback.rules.inference import contradicts
from recalld_core.db.isolation import in_tenant
from tests.feedback.scoring_runs import CANCELLING, DELIVERY, help_centre, score, tell, usage
from tests.fixtures import Api, at_once, problem

ASKED, ALIKE, UNLIKE = (
    "how do I cancel my subscription?",
    "how can I end my subscription?",
    "where is my parcel?",
)
SESSION = {"user_id": "u1", "session_id": "s1"}
SECOND = timedelta(seconds=1)


def signals(api, answer):
    with in_tenant(api.tenant.id):
        return list(Signal.objects.filter(receipt_id=answer["recall_id"]).order_by("at"))


def inferred(owner, answer):
    score(owner)
    return [signal.kind for signal in signals(owner, answer) if signal.inferred]


def test_a_signal_is_logged_against_every_hit_or_the_named_ones(app):
    help_centre(app)
    answer = app.recall(ASKED, threshold=-1)
    chunk_ids = [result["chunk_id"] for result in answer["results"]]
    feedback = {"recall_id": answer["recall_id"], "signal": "helpful"}

    whole = app.post("/v1/feedback", json={**feedback, "comment": "a\x00b"})
    named = app.ok("POST", "/v1/feedback", {**feedback, "signal": "correction", "chunk_ids": chunk_ids[1:2]})

    assert whole.status_code == 201
    assert whole.json().items() >= {"chunk_ids": chunk_ids, "inferred": False, "comment": "ab"}.items()
    assert (named["chunk_ids"], named["named"]) == (chunk_ids[1:2], True)


def test_feedback_on_what_the_caller_was_not_given_is_refused(owner, app, outsider):
    help_centre(owner)
    first, second = (result["chunk_id"] for result in owner.recall(ASKED, threshold=-1, top_k=2)["results"])
    feedback = {"recall_id": owner.recall(ASKED, top_k=1)["recall_id"], "signal": "helpful"}
    for_staff = owner.recall(ASKED, audiences=["staff"])["recall_id"]

    problem(outsider.post("/v1/feedback", json=feedback), 404)
    for recall_id in (str(uuid.uuid4()), for_staff):
        problem(app.post("/v1/feedback", json={**feedback, "recall_id": recall_id}), 404)
    for bad in ({"chunk_ids": [first, second]}, {"signal": "great"}, {"recall_id": 7}, {"thumb": "up"}):
        assert problem(app.post("/v1/feedback", json=feedback | bad), 400)["errors"].keys() == bad.keys()
    assert signals(owner, feedback) == []


def test_a_retry_counts_once_and_a_new_thumb_replaces_only_that_keys_own(owner, app):
    owner.add(DELIVERY)
    answer = owner.recall(UNLIKE)
    feedback = {"recall_id": answer["recall_id"], "signal": "helpful"}

    assert len(set(at_once(4, lambda _: app.ok("POST", "/v1/feedback", feedback)["id"]))) == 1
    Api(owner.tenant, "reader").ok("POST", "/v1/feedback", feedback)
    score(owner)
    assert usage(owner, DELIVERY).count == 1

    owner.post("/v1/feedback", json=feedback, headers={"Idempotency-Key": "k"})
    owner.ok("POST", "/v1/feedback", {**feedback, "signal": "unhelpful"})
    owner.post("/v1/feedback", json=feedback, headers={"Idempotency-Key": "k"})
    assert [signal.kind for signal in signals(owner, answer)] == ["helpful", "helpful", "unhelpful"]


@pytest.mark.parametrize(
    ("query", "after", "shown"),
    [
        (ALIKE, 30 * SECOND, ["rephrase"]),
        (ALIKE, 30.001 * SECOND, ["follow_up"]),
        (UNLIKE, 30 * SECOND, []),
        ("No, that's not it", 60 * SECOND, ["correction"]),
        (UNLIKE, timedelta(days=2), []),
    ],
)
def test_the_next_recall_in_a_session_shows_how_one_went(owner, clock, query, after, shown):
    owner.add(CANCELLING)
    answer = owner.recall(ASKED, **SESSION)
    clock.shift(after)
    last = owner.recall(query, **SESSION)

    assert inferred(owner, answer) == shown
    assert [list(map(str, each.chunk_ids)) for each in signals(owner, answer)] == [
        [answer["results"][0]["chunk_id"]] for _ in shown
    ]
    assert signals(owner, last) == []


@pytest.mark.parametrize(
    "pair",
    [
        [ASKED, {"role": "assistant", "content": "In Billing."}],
        [{"prompt": ASKED, "response": "In Billing."}],
    ],
)
def test_the_thirty_seconds_run_from_the_answer_and_a_turn_can_be_the_rephrase(owner, clock, pair):
    owner.add(CANCELLING)
    answer = owner.recall("cancel subscription", **SESSION)
    clock.shift(40 * SECOND)
    owner.say(*pair, **SESSION)
    assert inferred(owner, answer) == []

    clock.shift(30 * SECOND)
    owner.say(ALIKE, **SESSION)

    assert inferred(owner, answer) == ["rephrase"]


def test_other_users_other_sessions_one_exchange_and_back_dated_turns_show_nothing(owner, clock):
    owner.add(CANCELLING)
    session = {**SESSION, "case_id": "c1"}
    answer = owner.recall(ASKED, exchange_id="e1", **session)
    clock.shift(SECOND)
    owner.recall(ALIKE, exchange_id="e1", **session)
    owner.recall(ALIKE, **session | {"user_id": "u2"})
    owner.recall(ALIKE, **session | {"session_id": "s2"})
    owner.recall(ALIKE, learn=False, **session)
    owner.say({"role": "user", "content": ALIKE, "occurred_at": "2029-06-01"}, **session)

    assert inferred(owner, answer) == []


def test_a_given_signal_outranks_an_inferred_one(owner, clock):
    owner.add(CANCELLING)
    answer = tell(owner, ASKED, **SESSION)
    clock.shift(SECOND)
    owner.recall(ALIKE, **SESSION)

    assert inferred(owner, answer) == ["rephrase"]
    assert (usage(owner, CANCELLING).count, usage(owner, CANCELLING).bad_count) == (1, 0)


def test_a_session_that_goes_on_after_a_run_counts_in_the_next_and_a_longer_one_for_more(owner, clock):
    owner.add(CANCELLING)
    short, long = (owner.recall(ASKED, user_id=user, session_id="s") for user in ("short", "long"))
    clock.shift(600 * SECOND)
    score(owner)
    for user in ("short", "long", "long", "long"):
        clock.shift(600 * SECOND)
        owner.recall(UNLIKE, user_id=user, session_id="s")

    score(owner)

    assert usage(owner, CANCELLING).count == 2
    assert 1 < signals(owner, short)[0].strength < signals(owner, long)[0].strength < 1.5


@pytest.mark.parametrize(
    ("said", "is_correction"),
    [
        ("No, that\u2019s not it.", True),
        ("no I meant the annual plan", True),
        ("Wrong.", True),
        ("That doesn't answer my question", True),
        ("No", False),
        ("No, thanks. That's all.", False),
        ("Wrong address on my parcel", False),
        ("What if the amount is wrong?", False),
    ],
)
def test_a_contradiction_is_told_from_a_plain_no(said, is_correction):
    assert contradicts(said) == is_correction
