from datetime import timedelta

import pytest

from feedback.erasure import forget_recalls
from feedback.models import Credit
from feedback.rules.comparison import Comparison
from feedback.scoring import activate, credits, infer, job, learn
from recall.models import Lesson, Receipt, Run
from recalld_core import jobs, ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.erasure import take_erasure_lock
from recalld_core.models import Job, LedgerEntry
from tenants.roles import Actor
from tests.feedback.scoring_runs import (
    CANCELLING,
    DELIVERY,
    PLANS,
    WAY_OUT,
    help_centre,
    lesson,
    ranking,
    score,
    tell,
    usage,
)
from tests.fixtures import problem, run_jobs

pytestmark = pytest.mark.usefixtures("clock")
WEEK = timedelta(weeks=1)
QUERIES = (WAY_OUT, "where is my stuff?")


def rankings(api):
    return [ranking(api, query) for query in QUERIES]


def a_week_of_use(api):
    tell(api, QUERIES[0], naming=CANCELLING)
    tell(api, QUERIES[1], naming=DELIVERY)
    session = {"user_id": "u1", "session_id": "s1"}
    api.recall("how do I leave my subscription?", **session)
    tell(api, "how do I cancel my subscription?", **session)


@pytest.fixture
def small_steps(monkeypatch):
    """Each slice of a job takes one step, of one row."""
    monkeypatch.setattr(job, "SLICE_SECONDS", 0)
    monkeypatch.setattr(infer, "EVENTS_PER_STEP", 1)
    monkeypatch.setattr(credits, "RECALLS_PER_STEP", 1)
    monkeypatch.setattr(learn, "CREDITS_PER_STEP", 1)
    monkeypatch.setattr(learn, "SHAPED_PER_STEP", 1)


def step_until(api, stage):
    with in_tenant(api.tenant.id):
        reached = Run.objects.filter(stage=stage).exists()
    if not reached:
        assert jobs.run_next(tenant=api.tenant)
        step_until(api, stage)


def test_a_run_can_be_repeated_and_rolled_back(owner):
    help_centre(owner)
    untaught, first = rankings(owner), score(owner)
    a_week_of_use(owner)
    second, taught = score(owner), rankings(owner)

    again = score(owner)
    assert (again["counts"]["recalls"], again["counts"]["passages"], again["in_force"]) == (0, 0, True)
    assert rankings(owner) == taught != untaught

    for run, expected in ((first, untaught), (second, taught)):
        owner.ok("POST", f"/v1/runs/{run['id']}/activate")
        assert rankings(owner) == expected
        assert [each["id"] for each in owner.listed("/v1/runs") if each["in_force"]] == [run["id"]]
    with in_tenant(owner.tenant.id):
        assert LedgerEntry.objects.latest("sequence").details == {"run": second["id"]}


def test_old_runs_are_dropped_and_what_they_learned_stays(owner, monkeypatch):
    monkeypatch.setattr(activate, "RUNS_KEPT", 2)
    owner.add(DELIVERY)
    made = [(tell(owner, "parcels"), score(owner))[1] for _ in range(3)]

    assert problem(owner.post(f"/v1/runs/{made[0]['id']}/activate"), 409)["code"] == "run_not_kept"
    assert usage(owner, DELIVERY).count == 3
    with in_tenant(owner.tenant.id):
        assert sorted(Lesson.objects.values_list("since", flat=True)) == [2, 3]


def test_one_run_catches_up_on_several_weeks(owner, outsider, clock):
    for api in (owner, outsider):
        help_centre(api)
    for _ in range(3):
        clock.shift(WEEK)
        for api in (owner, outsider):
            a_week_of_use(api)
        score(outsider)

    assert score(owner)["counts"]["recalls"] == 12

    for text in (CANCELLING, DELIVERY):
        assert usage(owner, text).count == usage(outsider, text).count
        assert usage(owner, text).score == pytest.approx(usage(outsider, text).score)
    for mine, theirs in zip(rankings(owner), rankings(outsider), strict=True):
        assert mine[CANCELLING]["score"] == pytest.approx(theirs[CANCELLING]["score"], abs=0.01)


def test_recalls_see_the_old_run_until_the_new_one_is_whole_however_it_is_sliced(owner, outsider, request):
    for api in (owner, outsider):
        help_centre(api)
        tell(api, "what do plans cost?", naming=PLANS)
        score(api)
        a_week_of_use(api)
    old = rankings(owner)
    score(outsider)
    request.getfixturevalue("small_steps")

    owner.ok("POST", "/v1/jobs", {"kind": "scoring"})
    seen = []
    while jobs.run_next(tenant=owner.tenant):
        seen.append(ranking(owner, WAY_OUT))

    new = rankings(outsider)
    assert len(seen) > 20
    assert seen == [old[0]] * (len(seen) - 2) + [new[0]] * 2
    assert rankings(owner) == new != old


@pytest.mark.usefixtures("small_steps")
@pytest.mark.parametrize("stage", [Run.Stage.CREDIT_LATE_SIGNALS, Run.Stage.PUBLISH])
def test_a_rollback_during_a_run_lasts_too(owner, clock, stage):
    help_centre(owner)
    untaught = ranking(owner, WAY_OUT)[CANCELLING]
    tell(owner, WAY_OUT, naming=CANCELLING)
    bad = score(owner)
    clock.shift(WEEK)
    tell(owner, QUERIES[1], naming=DELIVERY)
    owner.recall("who won the cup?")
    owner.ok("POST", "/v1/jobs", {"kind": "scoring"})
    step_until(owner, stage)

    owner.ok("POST", f"/v1/runs/{bad['id']}/rollback")
    run_jobs(owner.tenant)

    assert ranking(owner, WAY_OUT)[CANCELLING] == untaught
    assert usage(owner, DELIVERY).count == 1
    assert [gap["count"] for gap in owner.listed("/v1/gaps")] == [1]


@pytest.mark.parametrize(("users", "recency"), [("aaaaa", 0.85), ("abcde", 1)])
def test_the_next_run_recounts_lessons_that_do_not_say_who_asked(owner, clock, users, recency):
    owner.add(DELIVERY, occurred_at="2020-01-01")
    for user in users:
        owner.recall("when are parcels delivered?", user_id=user)
    clock.shift(WEEK)
    score(owner)
    with in_tenant(owner.tenant.id):  # as release 1.0.0 stored it
        Lesson.objects.update(recalled_at=list(Receipt.objects.values_list("at", flat=True)), recalled_by=[])
    assert ranking(owner, "parcels")[DELIVERY]["recency"] == 1

    score(owner)

    assert ranking(owner, "parcels")[DELIVERY]["recency"] == recency


@pytest.mark.usefixtures("small_steps")
def test_the_next_job_finishes_a_run_whose_job_was_given_up(owner):
    help_centre(owner)
    a_week_of_use(owner)
    owner.ok("POST", "/v1/jobs", {"kind": "scoring"})
    step_until(owner, Run.Stage.SHAPE)
    owner.tenant.jobs.update(status=Job.Status.FAILED, finished_at="2030-01-07T09:00Z")

    assert score(owner)["number"] == 2
    assert usage(owner, CANCELLING).count == 2


def test_a_run_is_checked_on_recalls_that_it_has_not_learned_from(owner):
    help_centre(owner)
    tell(owner, WAY_OUT, naming=CANCELLING)
    alone = score(owner)["replay"]
    for query in ("can I get a parcel plan?", "could I get a parcel plan?"):
        tell(owner, query, naming=CANCELLING)

    assert alone == {"recalls": 1, "before": 0, "after": 0, "won": 0, "lost": 0}
    assert score(owner)["replay"] == {"recalls": 2, "before": 0, "after": 1, "won": 2, "lost": 0}


def test_a_run_that_is_clearly_worse_is_kept_but_not_put_in_force(owner, clock, monkeypatch):
    monkeypatch.setattr("recall.ranking.learning.OUTVOTED_AT", 100)
    help_centre(owner)
    query = "where is my order?"
    good = score(owner)
    tell(owner, query, naming=PLANS)  # a slip of the thumb, which is not outvoted here
    for _ in range(10):
        tell(owner, query, "follow_up", top_k=1)

    bad = score(owner)

    # Two share the slip's fold, and are replayed without it.
    assert bad["replay"].items() >= {"recalls": 11, "won": 0, "lost": 8}.items()
    assert "8 worse" in bad["refusal"]
    assert (bad["in_force"], owner.read(f"/v1/runs/{good['id']}")["in_force"]) == (False, True)
    assert next(iter(ranking(owner, query))) == DELIVERY
    assert score(owner)["refusal"] == bad["refusal"]
    owner.ok("POST", f"/v1/runs/{bad['id']}/activate")
    assert next(iter(ranking(owner, query))) == PLANS


@pytest.mark.parametrize(
    ("agreed", "won", "lost", "refused"),
    [(180, 3, 27, True), (180, 10, 27, False), (200, 0, 11, True), (200, 0, 10, False)],
    ids=["as many of each", "half of the failures", "over a twentieth", "a twentieth"],
)
def test_a_run_that_changes_failures_far_more_often_than_successes_is_not_refused(agreed, won, lost, refused):
    assert Comparison(recalls=200, agreed=agreed, won=won, lost=lost).is_clearly_worse == refused


def forget(api, user_id):
    with in_tenant(api.tenant.id):
        take_erasure_lock()
        receipts = Receipt.objects.filter(user__external_id=user_id)
        forget_recalls(list(receipts.values_list("id", flat=True)))
        receipts.delete()
        ledger.record(ledger.Action.RECEIPTS_EXPIRED, actor=Actor.system(api.tenant), receipts=[], days=0)


def test_forgetting_a_users_recalls_leaves_every_run_as_if_they_had_never_been(owner, outsider):
    for api in (owner, outsider):
        help_centre(api)
        tell(api, "I want to leave", naming=CANCELLING)
    tell(owner, WAY_OUT, naming=CANCELLING, user_id="ana")
    tell(owner, "what is my salary?", "unhelpful", user_id="ana")
    firsts = [score(owner), score(outsider)]
    for api in (owner, outsider):
        tell(api, "stop charging me", naming=CANCELLING)
        score(api)
    assert rankings(owner) != rankings(outsider)

    forget(owner, "ana")

    assert owner.listed("/v1/gaps") == []
    for _ in range(2):
        assert bytes(lesson(owner, CANCELLING).query_sum) == bytes(lesson(outsider, CANCELLING).query_sum)
        assert rankings(owner) == rankings(outsider)
        for api, first in zip((owner, outsider), firsts, strict=True):
            api.ok("POST", f"/v1/runs/{first['id']}/activate")


@pytest.mark.usefixtures("small_steps")
@pytest.mark.parametrize("stage", [Run.Stage.CREDIT_LATE_SIGNALS, Run.Stage.SHAPE, Run.Stage.PUBLISH])
def test_a_run_in_progress_keeps_nothing_of_recalls_that_are_forgotten_meanwhile(owner, stage):
    help_centre(owner)
    untaught = ranking(owner, WAY_OUT)[CANCELLING]
    tell(owner, WAY_OUT, naming=CANCELLING, user_id="ana")
    tell(owner, "where is my stuff?", naming=DELIVERY)
    owner.ok("POST", "/v1/jobs", {"kind": "scoring"})
    step_until(owner, stage)

    forget(owner, "ana")
    run_jobs(owner.tenant)

    assert ranking(owner, WAY_OUT)[CANCELLING] == untaught
    assert usage(owner, DELIVERY).count == 1
    with in_tenant(owner.tenant.id):
        assert Credit.objects.count() == 1
