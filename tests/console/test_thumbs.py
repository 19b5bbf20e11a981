import re
import uuid
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from tests.feedback.scoring_runs import DELIVERY, score, usage


@pytest.fixture
def panel(owner, clerk):
    owner.add(DELIVERY)
    owner.say("When are parcels delivered?", user_id="ana", case_id="c1")
    return clerk.url("related", owner.read("/v1/cases")["results"][0]["id"])


def thumb_on(clerk, panel):
    """The fields of the first thumb, on a panel that was loaded just now."""
    page = clerk.get(panel).text
    ids = {name: re.search(f'name="{name}" value="(.*?)"', page)[1] for name in ("recall", "chunk")}
    return {**ids, "signal": "helpful", "once": uuid.uuid4().hex}


def test_the_panels_thumb_counts_once_and_a_second_press_takes_it_back(owner, clerk, panel):
    counts = []
    for week in range(3):
        with time_machine.travel(timezone.now() + timedelta(days=week)):
            fields = thumb_on(clerk, panel)
            for _ in range(2):  # a double click
                clerk.do("thumb", panel, **fields)
        with time_machine.travel(timezone.now() + timedelta(days=week, hours=1)):
            score(owner)
            counts.append(usage(owner, DELIVERY).count)

    assert counts == [1, 0, 1]


def test_a_thumb_on_a_whole_recall_is_taken_back_by_a_second_press(owner, clerk):
    owner.add(DELIVERY)
    recall_id = owner.recall("When are parcels delivered?")["recall_id"]
    left = []
    for _ in range(2):
        clerk.do("thumb", clerk.url("receipt", recall_id), recall=recall_id, signal="helpful")
        left.append(len(owner.read(f"/v1/recalls/{recall_id}")["signals"]))

    assert left == [1, 0]
