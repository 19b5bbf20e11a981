from datetime import timedelta

import pytest

from feedback.models import Gap, GapQuery
from recall.models import Receipt
from recalld_core.db.isolation import in_tenant
from tests.feedback.scoring_runs import DELIVERY, PLANS, finish, repeat, score, tell

pytestmark = pytest.mark.usefixtures("clock")
PASSWORD = ("how do I reset my password?", "I forgot my password, how can I reset it?")
RESETTING = "To reset your password, choose Forgot password on the sign-in page."


def gaps(owner, **params):
    score(owner)
    return owner.listed("/v1/gaps", **params)


def test_queries_that_found_nothing_or_went_badly_are_grouped_by_meaning(owner):
    owner.add(DELIVERY)
    owner.recall(PASSWORD[0], user_id="u1")
    tell(owner, "can parcels be delivered abroad?", "unhelpful")
    tell(owner, "when are parcels delivered?")
    owner.recall("who won the cup?", learn=False)
    score(owner)
    owner.recall(PASSWORD[1], user_id="u2")
    owner.recall(PASSWORD[0], user_id="u2")

    found = [(gap["queries"], gap["count"], gap["unanswered"], gap["users"]) for gap in gaps(owner, limit=1)]

    assert found == [(list(PASSWORD), 3, 3, 2), (["can parcels be delivered abroad?"], 1, 0, 1)]


@pytest.mark.parametrize("threshold", [None, -1], ids=["found nothing", "went badly"])
def test_a_gap_closes_once_memory_answers_it(owner, threshold):
    owner.add(DELIVERY)
    tell(owner, PASSWORD[0], "abandoned", threshold=threshold)
    owner.add(PLANS)
    assert len(gaps(owner)) == 1

    owner.add(RESETTING)

    assert gaps(owner) == []
    assert [gap["queries"] for gap in owner.listed("/v1/gaps", closed=True)] == [[PASSWORD[0]]]


def test_a_gap_names_its_best_archived_match_and_restoring_that_closes_it(owner, clock):
    source_id = owner.add(RESETTING)["id"]
    owner.add(DELIVERY)
    clock.shift(timedelta(days=181))
    finish(owner, "expiry")
    owner.recall("the site will not let me in")  # a sure match would be returned from the archive

    [gap] = gaps(owner)

    assert gap["archived_match"].items() >= {"source_id": source_id, "text": RESETTING}.items()
    assert 0.2 < gap["archived_similarity"] < 0.5
    owner.ok("POST", f"/v1/sources/{source_id}/restore")
    assert gaps(owner) == []


def test_a_recall_leaves_its_gap_when_its_thumb_is_turned_up(owner):
    owner.add(DELIVERY)
    answer = tell(owner, "when are parcels delivered?", "unhelpful")
    assert len(gaps(owner)) == 1

    owner.ok("POST", "/v1/feedback", {"recall_id": answer["recall_id"], "signal": "helpful"})

    assert gaps(owner) == []


def test_over_a_thousand_gaps_of_one_size_are_each_listed_once(owner):
    repeat(owner, owner.recall("zebras"), times=1099)
    with in_tenant(owner.tenant.id):
        asked = Receipt.objects.values_list("id", "at")
        gaps = Gap.objects.bulk_create(Gap(count=1, leader_id=key, last_at=at) for key, at in asked)
        GapQuery.objects.bulk_create(
            GapQuery(receipt_id=gap.leader_id, gap=gap, at=gap.last_at) for gap in gaps
        )

    assert [gap["id"] for gap in owner.listed("/v1/gaps", limit=350)] == [str(gap.id) for gap in gaps]
