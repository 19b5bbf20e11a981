"""These screens run a coherence review, in which a person compares one chunk at a time with its source."""

from uuid import UUID

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse

from audit import diffs
from audit.models import Review, ReviewItem
from audit.reviews import matching, workflow
from audit.reviews.queries import get_review, is_blocked, items_in_full, list_reviews
from console.forms import Form, Upload, hidden_choice, line, our_id, prose
from console.paging import page_of
from console.screen import Context, Screen, command
from recall.sources.queries import get_source
from recall.sources.uploads import text_of
from recalld_core.errors import Invalid
from tenants.roles import ActorKind, Permission

MARKS = {"right": "✓", "outdated": "!", "wrong": "✕", "skipped": "→"}


class ItemForm(Form):
    item = our_id()


class VerdictForm(ItemForm):
    verdict = hidden_choice(ReviewItem.Verdict.values)
    note = line(
        "Note",
        required=False,
        widget=forms.TextInput({"placeholder": "Add a note (optional)", "data-key": "n"}),
    )


class OriginalForm(Form):
    source = our_id()
    text = prose("Paste its text", rows=4, required=False)
    file = Upload(label="Or upload it", required=False)


class ItemNumber(Form):
    item = forms.IntegerField(required=False)


class Reviews(Screen):
    template = "console/review/reviews.html"
    section = "reviews"
    needs = Permission.READ_LEARNING

    def read(self) -> Context:
        return {
            "page": page_of(list_reviews(actor=self.actor), self.request),
            "open": Review.objects.filter(signed_off_at=None).first(),
        }

    @command(Form, Permission.REVIEW)
    def start(self) -> HttpResponse:
        review = workflow.open_review(actor=self.actor, idempotency=self.idempotency)
        return self.done(to=self.url("review", review.id))


class ReviewScreen(Screen):
    template = "console/review/review.html"
    section = "reviews"
    needs = Permission.READ_LEARNING

    def read(self) -> Context:
        review = get_review(actor=self.actor, review_id=self.kwargs["id"])
        items = list(items_in_full().filter(review=review).order_by("position"))
        number = self.asked(ItemNumber).given.get("item")
        waiting = [item for item in items if not item.verdict and not review.signed_off_at]
        item = next((each for each in items if each.position + 1 == number), waiting[0] if waiting else None)
        mine = [each for each in items if each.verdict and each.judged_by == self.actor.label]
        latest = max(mine, key=lambda each: each.judged_at or review.opened_at, default=None)
        last = item if item and item.verdict else latest
        return {
            "review": review,
            "steps": [(each, MARKS.get(each.verdict, "")) for each in items],
            "tally": {
                verdict.label: sum(each.verdict == verdict for each in items)
                for verdict in ReviewItem.Verdict
            },
            "left": len(waiting),
            "judging": self.actor.may(Permission.REVIEW) and not review.signed_off_at,
            "last": last,
            "blocked": last and is_blocked(last),
            **(self._comparison(item) if item else {}),
        }

    def _comparison(self, item: ReviewItem) -> Context:
        text, current = (
            item.chunk.passage.text,
            get_source(actor=self.actor, source_id=item.chunk.passage.source_id),
        )
        if item.in_original is None:
            same = matching.appears(text, within=current.text)
            closest = "" if same else matching.closest_passage(text, within=current.text)
        else:
            same, closest = item.in_original, item.closest
        return {
            "item": item,
            "undecided": item.verdict in ("", ReviewItem.Verdict.SKIPPED)
            or item.judged_by == ActorKind.SYSTEM,
            "reasons": [ReviewItem.Reason(reason).label for reason in item.reasons],
            "current": current,
            "same": same,
            "pieces": diffs.by_word(text, text if same else closest),
        }

    @command(VerdictForm, Permission.REVIEW)
    def judge(self, item: UUID, verdict: str, note: str | None) -> HttpResponse:
        workflow.judge(
            actor=self.actor,
            review_id=self.kwargs["id"],
            item_id=item,
            verdict=verdict,
            note=note or "",
            idempotency=self.idempotency,
        )
        return self.done(to=self.request.path)

    @command(ItemForm, Permission.REVIEW)
    def undo(self, item: UUID) -> HttpResponse:
        undone = workflow.undo(actor=self.actor, review_id=self.kwargs["id"], item_id=item)
        return self.done(to=self.here(item=undone.position + 1))

    @command(OriginalForm, Permission.REVIEW)
    def compare(self, source: UUID, text: str | None, file: "UploadedFile[bytes] | None") -> HttpResponse:
        original = text_of(name=str(file.name), content=file.read()) if file else text
        if not original:
            raise Invalid.of_field("text", "Paste the original, or choose its file.")
        workflow.compare(actor=self.actor, review_id=self.kwargs["id"], source_id=source, text=original)
        return self.done()

    @command(Form, Permission.REVIEW)
    def sign_off(self) -> HttpResponse:
        workflow.sign_off(actor=self.actor, review_id=self.kwargs["id"], idempotency=self.idempotency)
        return self.done(to=self.request.path)
