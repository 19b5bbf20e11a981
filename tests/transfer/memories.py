"""A small memory with something in every table, and what can be seen of one from outside."""

from uuid import UUID

from django.utils import timezone

from audit.erasure.erase import erase
from audit.erasure.footprint import Subject
from audit.erasure.holds import place_hold
from audit.reviews.workflow import open_review
from recall.sources.lifecycle import withdraw
from tenants.roles import Actor
from tests.fixtures import run_jobs
from tests.recall.parsers.samples import pdf

OLD, NEW = "Refunds are paid within 30 days.", "Refunds are paid within 14 days."
PARKING = "Visitors park behind the north building."
NOTES = {
    "invoices": "Late invoices are chased after ten days, by e-mail and then by phone.",
    "plans": "The Team plan costs 40 euros a month and has ten seats.",
    "cancelling": "A subscription can be cancelled at any time from the billing page.",
    "passwords": "A forgotten password is reset by a link that lasts an hour.",
    "shipping": "Orders ship from Leiden within two working days.",
    "odd": "100% \\N of 'quotes' \"stay\", {as} %s typed \U0001f9fe",
}
METADATA = {"year": 2026, "share": 0.1, "huge": 1e300, "tags": ["a", None, {"b": True}], "é": "\\"}


def build(owner):
    """Gives a time at which the old refund policy was current."""
    actor = Actor.system(owner.tenant)
    owner.ok("PATCH", "/v1/settings", {"top_k": 4, "recency_days": 30})
    owner.add(OLD, external_id="refunds", metadata=METADATA)
    owner.add_all([{"external_id": name, "text": text} for name, text in NOTES.items()])
    owner.post("/v1/sources", files={"file": ("site.pdf", pdf("Welcome.", PARKING))})
    owner.ok("POST", "/v1/cases", {"case_id": "c1", "title": "A refund"})
    asked = owner.recall("when is my refund paid?", user_id="ana", case_id="c1", session_id="s1")
    answer = {
        "role": "assistant",
        "content": "Your refund takes 30 days.",
        "recall_ids": [asked["recall_id"]],
    }
    owner.say("When is my refund paid?", answer, user_id="ana", case_id="c1", session_id="s1")
    owner.say("I am allergic to walnuts.", user_id="bo")
    owner.say("Please forget me.", user_id="gone")
    shipping = owner.recall("where do orders ship from?", user_id="gone")["recall_id"]
    owner.say({"role": "assistant", "content": "From our depot.", "recall_ids": [shipping]}, user_id="di")
    before = timezone.now().isoformat()

    owner.recall("how long does a refund take?", case_id="c1")
    owner.add(NEW, external_id="refunds")
    withdraw(actor=actor, source_id=UUID(owner.add("The shop closes at noon.", audience="staff")["id"]))
    for user, query in {"ana": "can I get out of the plan?", "bo": "how do I stop my subscription?"}.items():
        recall_id = owner.recall(query, user_id=user, threshold=-1)["recall_id"]
        owner.ok(
            "POST", "/v1/feedback", {"recall_id": recall_id, "signal": "helpful", "comment": f"From {user}"}
        )
    vague = owner.recall("my card was charged again", user_id="cy", threshold=-1)
    named = {"signal": "helpful", "chunk_ids": [vague["results"][0]["chunk_id"]]}
    owner.ok("POST", "/v1/feedback", {"recall_id": vague["recall_id"], **named})
    owner.recall("what is the boiling point of tungsten?", user_id="bo")
    erase(actor=actor, subject=Subject.of(user_id="gone"))
    place_hold(actor=actor, subject=Subject.of(case_id="c1"), reason="A dispute")
    owner.ok("POST", "/v1/jobs", {"kind": "scoring"})
    run_jobs(owner.tenant)
    open_review(actor=actor)
    return before


def answers(api, queries, **fields):
    """Each query's results, whole and in order."""
    return [api.recall(query, scope="tenant", learn=False, **fields)["results"] for query in queries]
