"""Learning follows the many, keeps to a rollback, and reports the gaps that are really there."""

from datetime import timedelta

import pytest

from tests.console.members import Seat, words
from tests.feedback.scoring_runs import (
    CANCELLING,
    DELIVERY,
    PLANS,
    WAY_OUT,
    help_centre,
    ranking,
    score,
    tell,
    usage,
)
from tests.fixtures import problem

pytestmark = pytest.mark.usefixtures("clock")
WEEK = timedelta(weeks=1)
PASSWORD = "How do I reset my password?"
RESETTING = "To reset your password, choose Forgot password on the sign-in page."


def first(api, query, **fields):
    return next(iter(ranking(api, query, **fields)))


def put_in_force(owner):
    """Score, and use the run even if its check refused it."""
    owner.ok("POST", f"/v1/runs/{score(owner)['id']}/activate")


@pytest.mark.parametrize("asker", [{}, {"user_id": None}], ids=["users", "no user ids"])
@pytest.mark.parametrize(
    ("query", "right", "wrong", "votes"),
    [
        (WAY_OUT, CANCELLING, PLANS, {"naming": CANCELLING}),
        ("where is my order?", DELIVERY, PLANS, {"top_k": 1}),
    ],
    ids=["named", "bare thumbs"],
)
def test_one_vote_does_not_beat_twenty(owner, query, right, wrong, votes, asker):
    help_centre(owner)
    for _ in range(20):
        tell(owner, query, **votes, **asker)
    tell(owner, query, naming=wrong, **asker)

    put_in_force(owner)

    assert first(owner, query, user_id="newcomer") == right


def test_one_vote_does_not_beat_twenty_in_other_words(owner):
    help_centre(owner)
    wordings = (
        "how can I get out of my plan?",
        "I want out of the plan",
        "can I leave the plan?",
        "can I quit my plan?",
    )
    for wording in wordings * 5:
        tell(owner, wording, naming=CANCELLING)
    tell(owner, WAY_OUT, naming=PLANS)

    put_in_force(owner)

    assert first(owner, WAY_OUT) == CANCELLING


def test_votes_for_another_question_do_not_back_a_stray_vote(owner):
    help_centre(owner)
    for _ in range(20):
        tell(owner, WAY_OUT, naming=CANCELLING)
        tell(owner, "which plan can I get?", naming=PLANS)
    tell(owner, WAY_OUT, naming=PLANS)

    put_in_force(owner)

    assert (first(owner, WAY_OUT), first(owner, "which plan can I get?")) == (CANCELLING, PLANS)


def test_a_users_vote_for_their_own_text_is_not_outvoted(owner):
    help_centre(owner)
    note = "My contract runs until March."
    owner.add(note, user_id="ana")
    for _ in range(20):
        tell(owner, WAY_OUT, naming=CANCELLING)
    tell(owner, WAY_OUT, naming=note, user_id="ana")

    put_in_force(owner)

    assert ranking(owner, WAY_OUT, user_id="ana")[note]["meaning"] == pytest.approx(0.92, abs=0.005)


@pytest.mark.parametrize("party", ["user_id", "case_id"])
def test_one_asker_does_not_earn_a_shared_passage_its_recency_exemption(owner, clock, party):
    owner.add(DELIVERY, occurred_at="2020-01-01")
    asker = {party: "ana"}
    for _ in range(5):
        for _ in range(2):
            owner.recall("when are parcels delivered?", **asker)
        score(owner)
        clock.shift(WEEK)
    assert ranking(owner, "parcels")[DELIVERY]["recency"] == 0.85

    for other in ("ben", "cy", "di", "ed"):
        owner.recall("when are parcels delivered?", user_id=other)
    score(owner)
    assert ranking(owner, "parcels")[DELIVERY]["recency"] == 1


def test_a_user_alone_earns_the_exemption_for_their_own_text(owner):
    owner.add(DELIVERY, occurred_at="2020-01-01", user_id="ana")
    for _ in range(5):
        owner.recall("when are parcels delivered?", user_id="ana")
    score(owner)

    assert ranking(owner, "parcels", user_id="ana")[DELIVERY]["recency"] == 1


def chat(api, question, reply, *, session, style="turns", user="ana"):
    """Recall, then record the exchange, as the README does."""
    whose = {"user_id": user, "session_id": session}
    cited = {"recall_ids": [api.recall(question, **whose)["recall_id"]]}
    if style == "pair":
        api.say({"prompt": question, "response": reply, **cited}, **whose)
    else:
        api.say(
            question, {"role": "assistant", "content": reply, **(cited if style == "turns" else {})}, **whose
        )


def gaps(owner):
    score(owner)
    return [(gap["count"], gap["unanswered"]) for gap in owner.listed("/v1/gaps")]


@pytest.mark.parametrize(
    ("question", "reply", "style"),
    [
        (PASSWORD, "I don't know how to reset your password.", "turns"),
        (PASSWORD, "I don't know how to reset your password.", "pair"),
        ("need to reset my password", "Password resets are beyond me, alas.", "uncited"),
    ],
)
def test_a_recorded_chat_neither_closes_its_gap_nor_hides_a_second_asking(
    owner, clock, question, reply, style
):
    owner.add(DELIVERY)
    chat(owner, question, reply, session="monday", style=style)
    assert gaps(owner) == [(1, 1)]

    clock.shift(WEEK)
    chat(owner, "How can I reset my password?", reply, session="later", style=style)
    assert gaps(owner) == [(2, 2)]

    owner.add(RESETTING)
    assert gaps(owner) == []


def test_what_a_user_states_later_answers_their_question(owner, clock):
    chat(owner, "Which city is my flat in?", "I don't know.", session="monday")
    assert gaps(owner) == [(1, 1)]
    clock.shift(WEEK)
    owner.say("My flat is in Lisbon.", user_id="ana", session_id="later")
    owner.recall("Which city is my flat in?", user_id="ana")

    assert gaps(owner) == []


def test_one_users_private_text_does_not_close_a_gap_that_others_share(owner):
    for user in ("ana", "ben"):
        owner.recall(PASSWORD, user_id=user)
    owner.add(RESETTING, user_id="ana")

    assert gaps(owner) == [(2, 2)]


def moved(run):
    return {move["passage"]["text"]: move["change"] for move in run["rose"] + run["sank"]}


def test_a_rollback_lasts_while_learning_goes_on_and_can_itself_be_undone(owner, clock):
    help_centre(owner)
    query = "where is my order?"
    good, before = score(owner), ranking(owner, query)[PLANS]
    for _ in range(3):
        tell(owner, query, naming=PLANS)
    bad = score(owner)
    assert first(owner, query) == PLANS
    owner.ok("POST", f"/v1/runs/{good['id']}/activate")

    tell(owner, WAY_OUT, naming=CANCELLING)
    for expected in ({CANCELLING: 1}, {}):
        run = score(owner)
        assert ranking(owner, query)[PLANS] == before
        assert (run["in_force"], moved(run), first(owner, WAY_OUT)) == (True, expected, CANCELLING)
        clock.shift(WEEK)

    owner.ok("POST", f"/v1/runs/{bad['id']}/activate")
    assert moved(score(owner)) == {}
    assert (first(owner, query), usage(owner, PLANS).count) == (PLANS, 3)


def test_the_first_run_can_be_rolled_back(owner):
    help_centre(owner)
    untaught = ranking(owner, WAY_OUT)
    tell(owner, WAY_OUT, naming=CANCELLING)
    run = score(owner)

    rolled_back = owner.ok("POST", f"/v1/runs/{run['id']}/rollback")

    assert (rolled_back["in_force"], rolled_back["rolled_back"]) == (False, True)
    assert ranking(owner, WAY_OUT) == untaught
    assert score(owner)["in_force"]
    assert ranking(owner, WAY_OUT) == untaught
    assert usage(owner, CANCELLING).last_recalled_at is not None


def test_an_owner_rolls_back_run_after_run_on_the_screen(owner):
    boss, runs = Seat(owner.tenant, "owner"), [score(owner)["id"] for _ in range(2)]
    assert problem(owner.post(f"/v1/runs/{runs[0]}/rollback"), 409)["code"] == "run_not_in_force"

    for run, in_force in ((runs[1], [runs[0]]), (runs[0], [])):
        assert "Roll back" in boss.read("learning")
        assert "is rolled back" in words(boss.do("roll_back", boss.url("learning"), run=run))
        assert [each["id"] for each in owner.listed("/v1/runs") if each["in_force"]] == in_force
