from uuid import UUID

from django.http import HttpResponse

from console.forms import Form, hidden_choice, our_id
from console.screen import Screen, command
from feedback.actions.signals import give_feedback
from feedback.models import Signal
from tenants.roles import Permission


class ThumbForm(Form):
    recall = our_id()
    chunk = our_id(required=False)
    signal = hidden_choice(Signal.THUMBS)


class WithThumbs(Screen):
    """A screen that shows recalls, and takes a member's thumb on one."""

    @command(ThumbForm, Permission.FEEDBACK)
    def thumb(self, recall: UUID, chunk: UUID | None, signal: str) -> HttpResponse:
        give_feedback(actor=self.actor, recall_id=recall, signal=signal, chunk_ids=[chunk] if chunk else [])
        return self.done(
            f"Marked {signal}. It counts from the next scoring run.",
            to=f"{self.here(open=recall)}#recall-{recall}",
        )
