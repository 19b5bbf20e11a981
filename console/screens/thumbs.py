from uuid import UUID

from django.http import HttpResponse

from console.forms import Form, hidden_choice, our_id
from console.screen import Screen, command
from feedback.models import Signal
from feedback.signals import press_thumb
from tenants.roles import Permission


class ThumbForm(Form):
    recall = our_id()
    chunk = our_id(required=False)
    signal = hidden_choice(Signal.THUMBS)


class WithThumbs(Screen):
    """A screen that shows recalls, and takes a member's thumb on one."""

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
