from datetime import timedelta

import pytest

from feedback.signals import give_feedback
from recall.indexing.reembed import start_reembedding
from recall.models import Receipt
from recall.ranking.learning import DISCOUNT
from recall.request import RecallRequest
from recall.retrieval.recall import recall
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor
from tests.feedback.scoring_runs import (
    CANCELLING,
    DELIVERY,
    PLANS,
    WAY_OUT,
    help_centre,
    lesson,
    ranking,
    repeat,
    score,
    tell,
    usage,
)
from tests.fixtures import new_member, problem, run_jobs

pytestmark = pytest.mark.usefixtures("clock")
WEEK = timedelta(weeks=1)


def test_a_named_chunk_rises_with_the_next_run_and_not_before(owner, outsider):
    help_centre(owner)
    help_centre(outsider)
    before = ranking(owner, WAY_OUT)
    similarities = {r["text"]: r["similarity"] for r in tell(owner, WAY_OUT, naming=CANCELLING)["results"]}

    assert next(iter(before)) == PLANS
    assert ranking(owner, WAY_OUT) == before
    run = score(owner)

    answer = owner.recall(WAY_OUT, user_id="someone else")
    assert answer["results"][0]["text"] == CANCELLING
    assert answer["results"][0]["similarity"] == similarities[CANCELLING]
    assert [move["passage"]["text"] for move in run["rose"]] == [CANCELLING]
    assert next(iter(ranking(outsider, WAY_OUT))) == PLANS
    with in_tenant(owner.tenant.id):
        assert str(Receipt.objects.get(id=answer["recall_id"]).run_id) == run["id"]


def test_a_rephrase_that_succeeds_teaches_the_query_that_found_nothing(owner):
    owner.add(CANCELLING)
    session = {"user_id": "u1", "session_id": "s1"}
    failed = owner.recall(WAY_OUT, **session)
    owner.ok("POST", "/v1/feedback", {"recall_id": failed["recall_id"], "signal": "rephrase"})
    tell(owner, "how do I cancel my subscription?", **session)

    score(owner)

    assert failed["empty_reason"] == "below_floor"
    assert owner.texts(WAY_OUT, user_id="u2") == [CANCELLING]
    assert owner.texts(WAY_OUT, threshold=0.5) == []


def test_eight_good_and_two_bad_score_seven_which_halves_in_a_year(owner, clock):
    owner.add(DELIVERY)
    for signal in ["helpful"] * 8 + ["unhelpful", "abandoned"]:
        tell(owner, "when will my parcel come?", signal)

    score(owner)

    assert (usage(owner, DELIVERY).count, usage(owner, DELIVERY).score) == (8, 7)
    clock.shift(timedelta(days=365))
    assert usage(owner, DELIVERY).score == pytest.approx(3.5, abs=0.01)
    tell(owner, "when will my parcel come?")
    score(owner)
    assert (usage(owner, DELIVERY).count, usage(owner, DELIVERY).score) == (9, pytest.approx(4.5, abs=0.01))


def test_success_boosts_a_little_and_abandonment_sinks_gradually(owner, clock):
    help_centre(owner)
    sunk = []
    for _ in range(3):
        tell(owner, "when will my parcel come?", top_k=1)
        tell(owner, "which plans are there?", "abandoned", top_k=1)
        run = score(owner)
        sunk.append(ranking(owner, "anything")[PLANS]["usage"])
        clock.shift(WEEK)

    assert 1 > sunk[0] > sunk[1] > sunk[2] > 0.9
    assert 1 < ranking(owner, "anything")[DELIVERY]["usage"] < 1.02
    assert [(move["passage"]["text"], move["change"]) for move in run["sank"]] == [(PLANS, -0.5)]


@pytest.mark.parametrize(("age", "recency"), [(timedelta(days=90), 1), (timedelta(days=90, seconds=1), 0.85)])
def test_a_chunk_older_than_ninety_days_loses_fifteen_percent(owner, clock, age, recency):
    owner.add(DELIVERY)
    fresh = ranking(owner, "parcels")[DELIVERY]["score"]
    clock.shift(age)
    score(owner)

    assert ranking(owner, "parcels")[DELIVERY]["score"] == pytest.approx(fresh * recency)


@pytest.mark.parametrize(
    ("recalls", "ago", "recency"),
    [(5, timedelta(days=90), 1), (4, timedelta(0), 0.85), (5, timedelta(days=90, seconds=1), 0.85)],
)
def test_five_recalls_in_the_ninety_days_before_the_run_spare_an_old_chunk(
    owner, clock, recalls, ago, recency
):
    owner.add(DELIVERY, occurred_at="2020-01-01")
    for number in range(recalls):
        owner.recall("when are parcels delivered?", user_id=f"u{number}")
    clock.shift(ago)

    assert ranking(owner, "parcels")[DELIVERY]["recency"] == 0.85
    score(owner)
    clock.shift(10 * WEEK)
    assert ranking(owner, "parcels")[DELIVERY]["recency"] == recency


def test_a_thousand_thumbs_from_one_user_move_a_passage_as_far_as_one_a_week(owner, outsider, clock):
    for api in (owner, outsider):
        help_centre(api)
    for _ in range(2):
        tell(outsider, WAY_OUT, naming=CANCELLING, user_id="keen")
        repeat(owner, tell(owner, WAY_OUT, naming=CANCELLING, user_id="keen"), times=499)
        score(owner)
        score(outsider)
        clock.shift(WEEK)

    assert (usage(owner, CANCELLING).count, usage(outsider, CANCELLING).count) == (1000, 2)
    for query in (WAY_OUT, "how do I leave?", "parcels"):
        assert ranking(owner, query) == ranking(outsider, query)
    assert next(iter(ranking(owner, WAY_OUT))) == CANCELLING


def test_a_user_has_two_cues_on_a_passage_at_most(owner, clock):
    help_centre(owner)
    for query in (WAY_OUT, "I want to leave", "stop charging me"):
        tell(owner, query, naming=CANCELLING, user_id="keen")
        clock.shift(WEEK)

    score(owner)

    assert len(lesson(owner, CANCELLING).cued_by) == 2
    assert (
        ranking(owner, "stop charging me")[CANCELLING]["meaning"]
        > 0.85
        > ranking(owner, WAY_OUT)[CANCELLING]["meaning"]
    )


def test_a_thumb_that_is_changed_after_a_run_is_taken_back_by_the_next(owner, clock):
    help_centre(owner)
    untaught = ranking(owner, WAY_OUT)[CANCELLING]["meaning"]
    answer = tell(owner, WAY_OUT, naming=CANCELLING)
    clock.shift(WEEK)
    score(owner)
    clock.shift(WEEK)
    owner.ok("POST", "/v1/feedback", {"recall_id": answer["recall_id"], "signal": "unhelpful"})

    assert score(owner)["counts"].items() >= {"recalls": 0, "revised": 1}.items()

    assert ranking(owner, WAY_OUT)[CANCELLING]["meaning"] == untaught
    assert (usage(owner, CANCELLING).count, usage(owner, CANCELLING).bad_count) == (0, 1)


def test_a_recall_that_says_not_to_learn_teaches_nothing_and_as_of_ranks_without_learning(owner, clock):
    help_centre(owner)
    before = ranking(owner, WAY_OUT)
    tell(owner, WAY_OUT, naming=CANCELLING, learn=False)
    score(owner)
    assert ranking(owner, WAY_OUT) == before

    tell(owner, WAY_OUT, naming=CANCELLING)
    score(owner)

    assert ranking(owner, WAY_OUT) != before
    then = ranking(owner, WAY_OUT, as_of="2030-01-07T10:00:00Z")
    assert then == {text: pytest.approx(parts, abs=1e-4) for text, parts in before.items()}


def test_a_members_own_recall_teaches_only_through_a_thumb(owner):
    owner.add(DELIVERY)
    member = new_member(owner.tenant, "operator")
    for signal in ("follow_up", "helpful"):
        answer = recall(actor=member, request=RecallRequest(query="when are parcels delivered?"))
        give_feedback(actor=member, recall_id=answer.recall_id, signal=signal)

    score(owner)

    assert (usage(owner, DELIVERY).count, usage(owner, DELIVERY).last_recalled_at) == (1, None)


def test_learning_never_shows_what_a_recall_may_not_see_nor_another_users_query(owner):
    help_centre(owner)
    owner.add("Ana's flat is in Lisbon.", user_id="ana")
    secret = "can I get out of the plan before my divorce?"
    tell(owner, secret, naming=CANCELLING, user_id="ana")
    tell(owner, secret, naming="Ana's flat is in Lisbon.", user_id="ana")
    score(owner)

    body = {"query": WAY_OUT, "user_id": "ben", "explain": True, "threshold": -1, "top_k": 1}
    told = owner.post("/v1/recall", json=body).text

    assert "divorce" not in told
    assert list(ranking(owner, secret, user_id="ben")) == [CANCELLING, PLANS, DELIVERY]
    assert ranking(owner, secret, collections=["other"]) == {}


def test_learning_survives_a_version_that_keeps_the_passage(owner):
    ids = help_centre(owner)
    tell(owner, WAY_OUT, naming=CANCELLING)
    score(owner)

    assert owner.ok("PATCH", f"/v1/sources/{ids[CANCELLING]}", {"title": "Leaving"})["version"] == 2
    assert owner.texts(WAY_OUT)[0] == CANCELLING
    owner.add("Write to us to close your account.", external_id="0")
    assert CANCELLING not in ranking(owner, WAY_OUT)


def test_learning_survives_a_change_of_embedder_in_every_kept_run(owner):
    help_centre(owner)
    tell(owner, WAY_OUT, naming=CANCELLING)
    first = score(owner)
    tell(owner, "where is my stuff?", naming=DELIVERY)
    score(owner)

    other = "local/all-MiniLM-L6-v2?pooling=cls"
    start_reembedding(actor=Actor.system(owner.tenant), embedder=other)
    run_jobs(owner.tenant)

    assert lesson(owner, CANCELLING).embedder == owner.read("/v1/stats")["embedder"] == other
    taught = ranking(owner, "where is my stuff?")[DELIVERY]["meaning"]
    assert taught >= 0.89
    owner.ok("POST", f"/v1/runs/{first['id']}/activate")
    assert ranking(owner, WAY_OUT)[CANCELLING]["meaning"] >= 0.89
    assert ranking(owner, "where is my stuff?")[DELIVERY]["meaning"] < taught


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"kind": "index"}, "kind"),
        ({"kind": "reembed"}, "embedder"),
        ({"kind": "expiry", "embedder": "x"}, "embedder"),
    ],
)
def test_a_job_that_makes_no_sense_is_refused(owner, body, field):
    assert problem(owner.post("/v1/jobs", json=body), 400)["errors"].keys() == {field}


def test_a_job_that_is_asked_for_twice_with_one_key_is_queued_once(owner):
    sent = [
        owner.post("/v1/jobs", json={"kind": "scoring"}, headers={"Idempotency-Key": "k"}) for _ in range(2)
    ]

    assert [response.status_code for response in sent] == [202, 202]
    assert [(job["id"], job["status"]) for job in owner.listed("/v1/jobs")] == [
        (sent[1].json()["id"], "queued")
    ]


def test_the_lessons_of_replaced_passages_do_not_hide_a_live_ones_cues(owner, monkeypatch):
    monkeypatch.setattr("recall.ranking.learning.DRAWN_IN", 1)
    ids = help_centre(owner)
    tell(owner, WAY_OUT, naming=PLANS)
    for query in (WAY_OUT, "stop charging me", "close my account"):
        tell(owner, query, naming=CANCELLING)
    score(owner)

    owner.ok("DELETE", f"/v1/sources/{ids[PLANS]}")

    assert ranking(owner, WAY_OUT)[CANCELLING]["meaning"] == pytest.approx(0.92, abs=0.005)


def test_a_lesson_that_the_run_in_force_took_back_does_not_hide_anothers_cues(owner, clock, monkeypatch):
    monkeypatch.setattr("recall.ranking.learning.DRAWN_IN", 1)
    help_centre(owner)
    slip = tell(owner, WAY_OUT, naming=PLANS)
    for query in (WAY_OUT, "stop charging me", "close my account"):
        tell(owner, query, naming=CANCELLING)
    score(owner)
    clock.shift(WEEK)
    owner.ok("POST", "/v1/feedback", {"recall_id": slip["recall_id"], "signal": "unhelpful"})

    score(owner)

    assert ranking(owner, WAY_OUT)[CANCELLING]["meaning"] == pytest.approx(1 - DISCOUNT, abs=0.005)
