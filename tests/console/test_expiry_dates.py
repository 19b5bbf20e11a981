"""The dates under "Expiring next", checked against what expiry then archives."""

import re
from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from tests.feedback.scoring_runs import DELIVERY, finish, score, tell

DAY, SECOND = timedelta(days=1), timedelta(seconds=1)


def recalled(owner):
    owner.recall("parcels", case_id="c1")


def recalled_and_scored(owner):
    recalled(owner)
    score(owner)


def found_helpful(owner):
    for _ in range(6):
        tell(owner, "parcels", "helpful", case_id="c1")
    score(owner)


def case_went_on(owner):
    owner.say({"role": "user", "content": "Any news?", "index": False}, case_id="c1")


@pytest.mark.parametrize(
    ("event", "days"),
    [(None, 5), (recalled, 6), (recalled_and_scored, 6), (case_went_on, 6), (found_helpful, 14)],
)
def test_a_chunk_is_archived_at_the_time_that_the_screen_gives(clock, owner, clerk, event, days):
    # A score of 6 that halves in 30 days is 5.1 after one week, and 4.3 after two.
    owner.ok("PATCH", "/v1/settings", {"expiry_days": 5, "usage_half_life_days": 30})
    owner.add(DELIVERY, case_id="c1")
    stored = timezone.now()
    clock.shift(DAY)
    if event:
        event(owner)

    [shown] = re.findall(r'"Expires"><time datetime="(.*?)"', clerk.open("expiring").text)
    due = datetime.fromisoformat(shown)
    assert due.date() == (stored + days * DAY).date()
    clock.move_to(due - SECOND)
    assert finish(owner, "expiry")["counts"]["passages"] == 0
    clock.shift(2 * SECOND)
    assert finish(owner, "expiry")["counts"]["passages"] == 1
