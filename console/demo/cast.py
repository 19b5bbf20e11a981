"""Carry out the actions of the demo's made-up people and programs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from audit.erasure.erase import erase
from audit.erasure.footprint import Subject
from audit.erasure.holds import place_hold
from audit.ledger import checkpoint
from audit.reviews import workflow
from console.notes import add_note
from feedback.jobs import request_expiry, request_scoring
from feedback.signals import give_feedback
from recall.profile.facts import correct_fact, list_facts
from recall.request import RecallRequest
from recall.retrieval.answers import Answer
from recall.retrieval.recall import recall
from recall.sources.cases import CaseDraft, save_cases
from recall.sources.drafts import Draft
from recall.sources.turns import draft_of_turn
from recall.sources.write import write
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from tenants.keys import create_key
from tenants.models import Role, Tenant
from tenants.roles import Actor

HITS = 3
FORMER_CUSTOMER = "amara"


class Cast:
    def __init__(self, tenant: Tenant, *, wait: Callable[[float], None]) -> None:
        self.tenant, self.wait = tenant, wait
        self.owner = Actor.of_member(tenant.memberships.get(role=Role.OWNER))
        self.operator = Actor.of_member(tenant.memberships.get(role=Role.OPERATOR))
        self.chat = self._key("Support chat")
        self.sync = self._key("Help centre sync", audiences=["staff"])
        self.changed: set[str] = set()
        self.originals: dict[UUID, str] = {}

    def publish(self, document: Mapping[str, Any]) -> None:
        draft = Draft(
            collection="help-centre",
            external_id=document["id"],
            title=document["title"],
            text=document["text"],
            origin=f"https://help.fernhill.example/{document['id']}",
            audience=document.get("audience"),
            pinned=document.get("pinned", False),
        )
        [written] = write(actor=self.sync, drafts=[draft])
        if written.version > 1:
            self.changed.add(document["id"])
        if edit := document.get("unsent"):
            self.originals[written.id] = document["text"].replace(edit["was"], edit["now"])

    def go_on_with(self, case: Mapping[str, Any], exchange: Mapping[str, Any]) -> None:
        save_cases(actor=self.chat, drafts=[CaseDraft(case_id=case["id"], title=case["title"])])
        if "note" in exchange:
            add_note(actor=self.operator, case_id=case["id"], text=exchange["note"])
            return
        given = self._exchange(
            exchange["asked"], exchange["answer"], case["id"], case["customer"], exchange["day"]
        )
        if signal := exchange.get("signal"):
            give_feedback(actor=self.chat, recall_id=given.recall_id, signal=signal)

    def short_case(
        self, enquiry: Mapping[str, Any], *, case_id: str, customer: str, asked: Sequence[str]
    ) -> None:
        """Act out a short case. If there are two questions, the second is a rephrase of the first."""
        status = "open" if len(asked) > 1 else "closed"
        save_cases(
            actor=self.chat, drafts=[CaseDraft(case_id=case_id, title=enquiry["title"], status=status)]
        )
        is_new = enquiry["document"] in self.changed and "answer_now" in enquiry
        given = [
            self._exchange(question, enquiry["answer_now" if is_new else "answer"], case_id, customer, 0)
            for question in asked
        ]
        if len(given) > 1:
            give_feedback(actor=self.chat, recall_id=given[0].recall_id, signal="rephrase")
        self._thumb(given[-1], wanted=enquiry["document"])

    def search_the_help_centre(self, query: str, *, wanted: str | None, visitor: str, thumbs: bool) -> None:
        given = recall(actor=self.chat, request=RecallRequest(query=query, user_id=visitor, top_k=HITS))
        if thumbs and given.results:
            self._thumb(given, wanted=wanted)

    def chat_outside_a_case(self, chat: Mapping[str, Any]) -> None:
        self._exchange(chat["said"], chat["answer"], None, chat["customer"], chat["day"])

    def correct_a_fact(self, correction: Mapping[str, Any]) -> None:
        with in_tenant(self.tenant.id):
            facts = list_facts(actor=self.operator, user_id=correction["customer"].lower())
            wrong = list(facts.filter(text__contains=correction["holds"]))
        for fact in wrong:
            correct_fact(actor=self.operator, fact_id=fact.source_id, draft=Draft(text=correction["text"]))

    def score_and_expire(self) -> None:
        for request in (request_scoring, request_expiry):
            request(actor=Actor.system(self.tenant))
            while jobs.run_next(tenant=self.tenant):
                pass
        checkpoint(actor=self.owner)

    def hold(self, *, case_id: str, reason: str) -> None:
        place_hold(actor=self.owner, subject=Subject.of(case_id=case_id), reason=reason)

    def erase_a_former_customer(self) -> None:
        erase(actor=self.owner, subject=Subject.of(user_id=FORMER_CUSTOMER))

    def review_everything_as_right(self) -> None:
        review = workflow.open_review(actor=self.operator, size=5)
        with in_tenant(self.tenant.id):
            items = list(review.items.all())
        for item in items:
            self.wait(50)
            workflow.judge(actor=self.operator, review_id=review.id, item_id=item.id, verdict="right")
        workflow.sign_off(actor=self.operator, review_id=review.id)

    def open_review(self) -> None:
        """Open a review, and have the operator paste in the originals that have changed."""
        review = workflow.open_review(actor=Actor.system(self.tenant), size=8)
        with in_tenant(self.tenant.id):
            sampled = set(review.items.values_list("chunk__passage__source_id", flat=True))
        for source_id in sampled & self.originals.keys():
            workflow.compare(
                actor=self.operator, review_id=review.id, source_id=source_id, text=self.originals[source_id]
            )

    def _key(self, name: str, *, audiences: Sequence[str] = ()) -> Actor:
        return Actor.of_key(create_key(actor=self.owner, name=name, role=Role.APP, audiences=audiences)[0])

    def _exchange(self, asked: str, answer: str, case_id: str | None, customer: str, day: int) -> Answer:
        whose: dict[str, Any] = {"user_id": customer.lower(), "case_id": case_id, "session_id": f"chat-{day}"}

        def say(**message: Any) -> None:
            write(actor=self.chat, drafts=[replace(draft_of_turn(message), **whose)])

        say(role="user", speaker=customer, content=asked)
        given = recall(actor=self.chat, request=RecallRequest(query=asked, top_k=HITS, **whose))
        self.wait(3)
        say(role="assistant", content=answer, recall_ids=[str(given.recall_id)])
        self.wait(15)
        return given

    def _thumb(self, given: Answer, *, wanted: str | None) -> None:
        """Give a thumb up, naming the chunk, if the right document was returned, or else a thumb down."""
        right = [result.chunk_id for result in given.results if wanted and result.external_id == wanted]
        signal = "helpful" if right else "unhelpful"
        give_feedback(actor=self.chat, recall_id=given.recall_id, signal=signal, chunk_ids=right)
