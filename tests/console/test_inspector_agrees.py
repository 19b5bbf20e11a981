"""The inspector's reasons, checked against what the API answers when each reason's cause is taken away."""

import os
import random
from collections import Counter
from datetime import timedelta

from django.utils import timezone

from console.explaining import left_out, trace
from recall.api.recall import RecallSerializer
from recall.models.sources import latest_versions
from recall.request import RecallRequest
from recall.retrieval.recall import recall_in_full
from recalld_core.db.isolation import in_tenant

RECALLS = int(os.environ.get("RECALLD_TEST_RECALLS", "25"))
TWIN = "A refund goes back to the card that you paid with."
DOCUMENTS = (
    *(TWIN, TWIN, "A refund is paid within 14 days.", "Refunds are paid after the return has arrived."),
    *(
        "We pay a refund on working days only.",
        "Parcels are delivered on Saturdays.",
        "Zebras migrate in May.",
    ),
)
TURNS = (
    *("My sister said that her refund was paid late, after the winter holidays.", "When is a refund paid?"),
    *("I'm allergic to peanuts.", "I prefer morning deliveries.", "Thanks!", "The parcel came soaking wet."),
)
QUERIES = (
    *("When is a refund paid?", "When is my refund paid?", "refund to my card", "Is my parcel delivered?"),
    *(
        "What did we discuss yesterday?",
        "violin strings",
        "What do you know about me?",
        "May I pay days late",
    ),
)


def days_ago(days):
    return (timezone.now() - timedelta(days=days)).isoformat()


def furnish(api):
    for number, text in enumerate(DOCUMENTS):
        api.add(text, metadata={"lang": "de" if number > 4 else "en"}, occurred_at=days_ago(number))
    api.add("Staff may refund 50 pounds.", audience="staff")
    api.ok("DELETE", f"/v1/sources/{api.add('Refunds are never paid.')['id']}")
    for number, text in enumerate(TURNS):
        turn = {"role": "user", "content": text, "occurred_at": days_ago(len(TURNS) - number)}
        api.say(turn, user_id="ana", session_id="s1")
    api.say("My refund was paid in cash.", user_id="bo")


def random_request(dice):
    options = {
        "user_id": (0.85, ["ana", "ana", "ana", "bo"]),
        "session_id": (0.4, ["s1"]),
        "skip_recent": (0.3, [1, 3]),
        "top_k": (0.8, [1, 2, 3, 3, 4]),
        "max_tokens": (0.3, [60, 150, 250]),
        "threshold": (0.2, [-1, 0.3, 0.6]),
        "since": (0.15, [days_ago(2.5)]),
        "until": (0.1, [days_ago(1.5)]),
        "kind": (0.1, ["turn", "document"]),
        "filters": (0.1, [{"lang": "en"}]),
        "audiences": (0.2, [["staff"]]),
        "scope": (0.15, ["own", "tenant"]),
        "as_of": (0.1, [days_ago(0)]),
    }
    chosen = {
        name: dice.choice(values) for name, (chance, values) in options.items() if dice.random() < chance
    }
    return {"query": dice.choice(QUERIES), "learn": False, "explain": True, **chosen}


class Witness:
    """Checks one recall's reasons, and knows only the API."""

    def __init__(self, api, body, *, floor):
        self.api, self.body, self.floor, self.answers = api, body, floor, {}

    def ask(self, **changes):
        if (key := repr(changes)) not in self.answers:
            self.answers[key] = self.api.ok("POST", "/v1/recall", {**self.body, **changes})
        return self.answers[key]

    def given(self, **changes):
        answer = self.ask(**changes)
        return {it["source_id"] for it in answer["results"] + answer["quotes"]} | {
            it["fact_id"] for it in answer["profile"]
        }

    def visible(self, **changes):
        return self.given(threshold=-1, top_k=100, max_tokens=None, **changes)

    def agrees(self, source, stage, result):
        key, results = str(source.source_id), self.ask(max_tokens=None)["results"]
        unlimited = {it["source_id"]: it for it in self.ask(max_tokens=None, top_k=100)["results"]}
        is_fact, undated = source.role == "fact", {"since": None, "until": None}
        unfiltered = {**undated, "kind": None, "filters": None}
        if stage is None or key in self.given():
            return stage is None and key in self.given()
        if stage in ("ranking", "reserved place"):
            has_a_place = list(unlimited).index(key) < len(results)
            return has_a_place == (stage == "reserved place") and key not in self.given(max_tokens=None)
        if stage in ("floor", "topic", "best match", "period", "echo"):
            is_shut_out = "threshold" not in self.body and key not in unlimited and key in self.visible()
            return is_shut_out and self.is_as_weak_as_said(source, stage, result)
        if is_fact and stage in ("dates", "filters", "scope"):  # A fact need not be given once it is visible.
            owner = source.scope.address.user_id
            return (
                key not in self.visible()
                and {
                    "dates": "since" in self.body or "until" in self.body,
                    "filters": "kind" in self.body or "filters" in self.body,
                    "scope": self.body.get("user_id") != owner,
                }[stage]
            )
        everything = {**unfiltered, "session_id": None}
        return {
            "token limit": lambda: key in self.given(max_tokens=None),
            "threshold": lambda: result.similarity < self.body["threshold"],
            "duplicate": lambda: (
                source.text == TWIN
                and key not in self.visible()
                and TWIN
                in [it["text"] for it in self.ask(threshold=-1, top_k=100, max_tokens=None)["results"]]
            ),
            "dates": lambda: (
                key not in self.visible() and (key in self.visible(**undated) or source.text == TWIN)
            ),
            "filters": lambda: (
                key not in self.visible(**undated)
                and (key in self.visible(**unfiltered) or source.text == TWIN)
            ),
            "session": lambda: key not in self.visible(**unfiltered) and key in self.visible(**everything),
            "scope": lambda: (
                key not in self.visible(**everything)
                and (
                    source.text == TWIN
                    or key in self.visible(**everything, scope="tenant", audiences=["staff"])
                )
            ),
            "validity": lambda: source.source.state == "withdrawn",
            "repeat": lambda: is_fact and source.text.rstrip(".") in self.ask(max_tokens=None)["context"],
            "profile": lambda: is_fact and key not in self.given(max_tokens=None),
        }[stage]()

    def is_as_weak_as_said(self, source, stage, result):
        scored = self.ask(threshold=-1, top_k=100, max_tokens=None)["results"]
        match, floor = result.parts["match"], self.floor
        return {
            "floor": match < floor,
            "topic": match >= floor > max(it["parts"]["meaning"] for it in scored),
            "best match": floor <= match < 0.3 * max(it["parts"]["match"] for it in scored),
            "period": "yesterday" in self.body["query"] and not result.parts["date"],
            "echo": source.text in ("Thanks!", "When is a refund paid?"),
        }[stage]


def test_the_reason_for_every_left_out_source_agrees_with_what_the_api_does(owner, operator):
    furnish(owner)
    with in_tenant(owner.tenant.id):
        sources = list(latest_versions())
    dice, stages, disagreements = random.Random(22), Counter(), []
    for _ in range(RECALLS):
        body = random_request(dice)
        shape = RecallSerializer(data=body)
        shape.is_valid(raise_exception=True)
        recalled = recall_in_full(actor=operator, request=RecallRequest(**shape.validated_data))
        with in_tenant(owner.tenant.id):
            misses = left_out(recalled)
            traces = [trace(source, recalled, misses) for source in sources]
        results = {each.result.source_id: each.result for each in misses}
        witness = Witness(owner, body, floor=recalled.search.rules.floor)
        for each in traces:
            stages[each.stage] += 1
            if not witness.agrees(each.source, each.stage, results.get(each.source.source_id)):
                disagreements.append((each.source.text, each.stage, body))
    print(f"{RECALLS} recalls, {len(disagreements)} disagreements: {dict(stages)}")
    assert disagreements == []
    assert {"duplicate", "ranking", "token limit", "floor", "dates", "scope"} <= stages.keys()
