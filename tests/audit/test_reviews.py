import random
from collections import Counter
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone
from django_q.models import Schedule

from audit import tasks
from audit.reviews import matching
from audit.reviews.sampling import sample
from memory_project import schedules
from recall.models import Chunk
from recalld_core.db.isolation import in_tenant
from tests.audit.histories import NEW, OLD, QUESTION, assert_sound, give, run_job, upload
from tests.fixtures import Api, problem, run_jobs

TWO_CHUNKS = f"{OLD} {'Keep your receipt safe. ' * 3}\n\nShipping is free. {'Parcels come by van. ' * 3}"


class Review:
    def __init__(self, api, **options):
        self.api, self.path = api, f"/v1/reviews/{api.ok('POST', '/v1/reviews', options)['id']}"
        self.items = api.listed(f"{self.path}/items")

    def verdict_path(self, n):
        return f"{self.path}/items/{self.items[n]['id']}/verdict"

    def judge(self, n, verdict):
        return self.api.ok("POST", self.verdict_path(n), {"verdict": verdict})

    def undo(self, n):
        return self.api.ok("DELETE", self.verdict_path(n))


@pytest.fixture
def two_chunks(owner):
    owner.ok("PATCH", "/v1/settings", {"chunk_tokens": 32, "chunk_overlap": 0})
    source = owner.add(TWO_CHUNKS)
    assert source["chunks"] == 2
    return source


def test_the_monthly_schedule_opens_a_review_of_thirty_unless_one_is_waiting(owner, outsider):
    owner.add_all([{"text": f"Rule {n}."} for n in range(35)])
    schedules.install()
    assert Schedule.objects.get(func="audit.tasks.open_reviews").schedule_type == Schedule.MONTHLY

    for _ in range(2):
        tasks.open_reviews()
        run_jobs(owner.tenant)
        run_jobs(outsider.tenant)

    assert [review["tally"]["unjudged"] for review in owner.listed("/v1/reviews")] == [30]
    assert outsider.listed("/v1/reviews") == []
    owner.ok("PATCH", "/v1/settings", {"review_sample": 4})
    assert run_job(owner, "review")["counts"] == {"items": 4}


def test_the_sample_leans_to_the_used_the_badly_received_and_the_long_unverified(owner):
    old = owner.add("Dogs must be kept on a lead.")
    with time_machine.travel(timezone.now() + timedelta(days=400)):
        plain = owner.add("The lift is on the left.")
        used, bad = owner.add(OLD), owner.add("Parking costs two pounds.")
        for n in range(5):
            give(owner, owner.recall(QUESTION, user_id=f"u{n}", top_k=1))
        for n in range(2):
            give(owner, owner.recall("parking fee", user_id=f"v{n}", top_k=1), "unhelpful")
        run_job(owner, "scoring")
        reasons = {item["source_id"]: item["reasons"] for item in Review(owner).items}
        random.seed(0)
        with in_tenant(owner.tenant.id):
            drawn = Counter(item.chunk_id for _ in range(30) for item in sample(2, now=timezone.now()))
            times = {str(chunk.version.source_id): drawn[chunk.id] for chunk in Chunk.objects.all()}

    assert [reasons[each["id"]] for each in (used, bad, old, plain)] == [
        *(["high_usage"], ["badly_received"], ["long_unverified"], [])
    ]
    assert min(times[each["id"]] for each in (used, bad, old)) > 2 * times[plain["id"]]


def test_a_verdict_of_right_resets_how_long_a_chunk_has_gone_unverified(owner):
    owner.add(OLD)
    with time_machine.travel(timezone.now() + timedelta(days=100)):
        first = Review(owner)
        first.judge(0, "right")

        assert [review.items[0]["unverified_days"] for review in (first, Review(owner))] == [100, 0]


@pytest.mark.parametrize("verdict", ["outdated", "wrong"])
def test_a_bad_verdict_blocks_the_text_against_a_sync_until_other_text_arrives(owner, app, verdict):
    app.add(OLD, external_id="refunds")

    assert Review(owner).judge(0, verdict)["state"] == "blocked"

    assert app.add(OLD, external_id="refunds")["state"] == "blocked"
    assert app.everything() == set()
    app.add(NEW, external_id="refunds")
    assert app.everything() == {NEW}


def test_a_verdict_on_text_that_has_since_been_replaced_blocks_nothing(owner):
    owner.add(OLD, external_id="refunds")
    review = Review(owner)
    owner.add(NEW, external_id="refunds")

    review.judge(0, "outdated")

    assert owner.everything() == {NEW}


def test_a_verdict_blocks_text_that_is_still_served_because_its_replacement_failed(owner):
    owner.add(OLD, external_id="refunds")
    review = Review(owner)
    upload(owner, "refunds.pdf", "%PDF-1.7 and then nothing", external_id="refunds", wait="false")
    run_jobs(owner.tenant)
    assert owner.everything() == {OLD}

    review.judge(0, "outdated")

    owner.add(OLD, external_id="refunds")
    assert owner.everything() == set()


def test_undo_restores_a_source_once_no_verdict_blocks_it(owner, two_chunks):
    review = Review(owner)
    review.judge(0, "wrong")
    review.judge(1, "outdated")

    assert review.undo(0)["state"] == "blocked"
    assert review.judge(1, "right")["state"] == "active"
    assert len(owner.everything()) == 2


def test_undo_does_not_bring_back_what_had_been_withdrawn(owner):
    source = owner.add(OLD)
    review = Review(owner)
    owner.ok("DELETE", f"/v1/sources/{source['id']}")

    review.judge(0, "wrong")
    review.undo(0)

    assert owner.everything() == set()


def test_one_persons_verdict_is_not_overwritten_by_anothers(owner):
    owner.add(OLD)
    review = Review(owner)
    review.judge(0, "right")

    refused = Api(owner.tenant).post(review.verdict_path(0), json={"verdict": "wrong"})

    assert problem(refused, 409)["code"] == "already_judged"
    problem(owner.post(review.verdict_path(0), json={"verdict": "fine"}), 400)


def test_verdicts_undo_and_the_sign_off_go_in_the_ledger(owner, two_chunks):
    review = Review(owner)
    review.judge(0, "wrong")
    review.undo(0)
    review.judge(0, "right")
    assert problem(owner.post(f"{review.path}/sign-off"), 409)["code"] == "unjudged"
    review.judge(1, "skipped")

    signed = owner.ok("POST", f"{review.path}/sign-off")

    assert signed["tally"] == {"unjudged": 0, "right": 1, "outdated": 0, "wrong": 0, "skipped": 1}
    entries = [entry for entry in owner.listed("/v1/ledger") if entry["action"].startswith("review.")]
    assert [entry["details"].get("verdict", entry["action"]) for entry in entries] == [
        *("review.opened", "wrong", "review.undone", "right", "skipped", "review.signed_off")
    ]
    assert {entry["actor"] for entry in entries} == {signed["signed_off_by"]} == {f"key:{owner.key.id}"}
    assert problem(owner.delete(review.verdict_path(0)), 409)["code"] == "signed_off"
    assert_sound(owner)


def test_the_original_as_it_is_today_marks_what_has_left_it_and_judges_nothing(owner, two_chunks):
    review = Review(owner)
    today = TWO_CHUNKS.replace("30", "14").replace(" ", "\r\n ")

    items = owner.ok("POST", f"{review.path}/compare", {"source_id": two_chunks["id"], "text": today})[
        "results"
    ]

    gone, kept = sorted(items, key=lambda item: "30" not in item["text"])
    assert (gone["in_original"], kept["in_original"], gone["verdict"]) == (False, True, None)
    assert gone["closest"].split() == gone["text"].replace("30", "14").split()
    assert len(owner.everything()) == 2


def test_a_comparison_that_is_sent_again_does_not_undo_a_later_one(owner, two_chunks):
    path, key = f"{Review(owner).path}/compare", {"Idempotency-Key": "k"}
    stale, current = ({"source_id": two_chunks["id"], "text": text} for text in ("Gone.", TWO_CHUNKS))
    owner.post(path, json=stale, headers=key).raise_for_status()
    owner.ok("POST", path, current)

    again = owner.post(path, json=stale, headers=key).json()["results"]

    assert [item["in_original"] for item in again] == [True, True]
    problem(owner.post(path, json=current, headers=key), 409)


def test_a_figure_that_has_grown_a_digit_is_not_the_same_text():
    assert matching.appears("The fee is 30", within="The fee is 30.")
    assert not matching.appears("The fee is 30", within="The fee is 300.")
