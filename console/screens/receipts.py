"""These screens show the receipts of recalls, and the answers that the assistant based on them."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse

from audit import spreadsheet
from audit.answers import answers, subject_of
from audit.receipts import get_receipt, list_receipts
from console.forms import Form, callers_id, choice, hidden_choice, moment, our_id, search
from console.paging import ListScreen
from console.screen import Context, Screen, command
from feedback.models import Signal
from feedback.signals import press_thumb
from recall.models import Receipt, Run
from recalld_core.errors import Unavailable
from recalld_core.listing import Listing
from tenants.roles import Permission


class ThumbForm(Form):
    recall = our_id()
    chunk = our_id(required=False)
    signal = hidden_choice(Signal.THUMBS)


class WithThumbs(Screen):
    """This is the base of the screens that show recalls and let a member give a thumb on one."""

    @command(ThumbForm, Permission.FEEDBACK)
    def thumb(self, recall: UUID, chunk: UUID | None, signal: str) -> HttpResponse:
        stands = press_thumb(
            actor=self.actor, recall_id=recall, signal=signal, chunk_id=chunk, idempotency=self.idempotency
        )
        marked = f"Marked {signal}. It counts from the next scoring run. Press again to take it back."
        return self.done(
            marked if stands else "Your thumb is taken back. The next scoring run leaves it out.",
            to=f"{self.here(open=recall)}#recall-{recall}",
        )


class ReceiptFilters(Form):
    user_id = callers_id("User")
    case_id = callers_id("Case")
    purpose = choice("Purpose", Receipt.Purpose.values, blank="Any")
    since = moment("From")
    until = moment("Until")


class Receipts(ListScreen):
    template = "console/receipts.html"
    section = "receipts"
    needs = Permission.HISTORY
    filters_class = ReceiptFilters
    columns = spreadsheet.RECEIPTS

    def listing(self, **wanted: Any) -> Listing[Any]:
        return list_receipts(actor=self.actor, **wanted)


class ReceiptScreen(WithThumbs):
    template = "console/receipt.html"
    section = "receipts"
    needs = Permission.HISTORY

    def read(self) -> Context:
        told = get_receipt(actor=self.actor, recall_id=self.kwargs["id"])
        run = Run.objects.filter(id=told.receipt.run_id).first() if told.receipt.run_id else None
        return {"told": told, "receipt": told.receipt, "run": run}


class AnswerFilters(Form):
    q = search("Subject", "Such as “refunds”")
    since = moment("From")
    until = moment("Until")
    user_id = callers_id("User")


class Answers(ListScreen):
    template = "console/answers.html"
    section = "answers"
    needs = Permission.HISTORY
    filters_class = AnswerFilters
    columns = spreadsheet.ANSWERS

    def prepare(self) -> None:
        super().prepare()
        query = self.filters.given.get("q")
        try:
            self.subject = subject_of(actor=self.actor, q=query) if query else None
        except Unavailable as outage:
            self.filters.add_error("q", str(outage))

    def listing(self, q: str = "", **wanted: Any) -> Listing[Any]:
        return answers(actor=self.actor, subject=self.subject, **wanted).reversed()
