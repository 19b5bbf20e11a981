"""These screens show what happened in one case, and what a user said outside any case."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.utils.timezone import get_current_timezone_name

from audit.timeline import Event, cursor_at, timeline, timeline_outside_cases
from audit.users.queries import get_user
from console.forms import Form, our_id, prose
from console.messages import Message, message_of
from console.notes import add_note
from console.paging import Page, page_of
from console.screen import Context, command
from console.screens.receipts import WithThumbs
from console.screens.related import Question
from feedback.models import Signal
from recall.models import EndUser, Hold, Source, Version
from recall.models.sources import NOTE
from recall.retrieval.answers import local_time
from recall.sources.cases import get_case
from recall.sources.derived import summary_lines
from recall.sources.drafts import Draft
from recall.sources.queries import get_source
from recall.sources.write import amend
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, NotFound
from recalld_core.listing import Listing, cursor_for
from tenants.roles import Permission

EVENTS_PER_PAGE = 45
USERS_NAMED = 5
THE_END = (datetime.max.replace(tzinfo=UTC), UUID(int=0))


class NoteForm(Form):
    text = prose("Staff note", rows=2, hint="Add a note for your colleagues")


class CorrectionForm(Form):
    source = our_id()
    version = forms.IntegerField(widget=forms.HiddenInput)
    corrected = prose("What it should say", rows=4)


class TimelinePosition(Form):
    """These query parameters name the turn to show, the turn to correct, and the recall to unfold."""

    turn = our_id(required=False)
    correct = our_id(required=False)
    open = our_id(required=False)


class SessionChoice(Form):
    session = our_id(required=False)


class EventsScreen(WithThumbs):
    """This is the base of the screens that show turns in order of time, with the recalls between them."""

    def events_context(self, events: Listing[Event]) -> Context:
        place = self.asked(TimelinePosition).given
        page = self._page(events, turn=place.get("turn"))
        versions = [each.version for each in page.rows if each.version]
        edited_notes = [each.source_id for each in versions if each.role == NOTE and each.number > 1]
        authors = dict(
            Version.objects.filter(source__in=edited_notes, number=1).values_list("source_id", "actor")
        )
        shown: dict[UUID | None, Message] = {
            each.source_id: message_of(each, author=authors.get(each.source_id)) for each in versions
        }
        rows = [(each, shown[each.version.source_id] if each.version else None) for each in page.rows]
        zone = get_current_timezone_name()
        correcting = shown.get(place.get("correct"))
        return {
            "page": page,
            "days": [
                list(day) for _, day in groupby(rows, key=lambda row: local_time(row[0].at, zone).date())
            ],
            "place": place,
            "forms": {"correct": CorrectionForm(initial={"corrected": correcting and correcting.text})},
        }

    def _page(self, events: Listing[Event], *, turn: UUID | None) -> Page:
        """Return the page of events that the address asks for, or else the latest page."""
        if turn or self.request.GET.get("cursor"):
            start = cursor_at(get_source(actor=self.actor, source_id=turn)) if turn else None
            return page_of(events, self.request, start=start, size=EVENTS_PER_PAGE)
        end = cursor_for(events.key, THE_END, backwards=True)
        return replace(page_of(events, self.request, start=end, size=EVENTS_PER_PAGE), next=None)

    @command(CorrectionForm, Permission.WRITE)
    def correct(self, source: UUID, version: int, corrected: str) -> HttpResponse:
        try:
            amend(actor=self.actor, source_id=source, draft=Draft(text=corrected, expected_version=version))
        except Conflict:
            with in_tenant(self.actor.tenant.id):
                latest = get_source(actor=self.actor, source_id=source)
            if latest.source.state in Source.OUT_OF_USE:
                advice = "Someone withdrew this turn meanwhile. Restore it on its Source page first."
                raise Conflict.of_field("corrected", advice) from None
            # If the same member stored the same text, the conflict was only a double click.
            if (latest.actor, latest.text) != (self.actor.label, corrected):
                advice = (
                    "Someone else changed this turn meanwhile. Theirs is above: save again to replace it."
                )
                raise Conflict.of_field("corrected", advice) from None
        return self.done(to=f"{self.here(correct=None)}#turn-{source}")


class Timeline(EventsScreen):
    template = "console/timeline.html"
    section = "cases"

    def read(self) -> Context:
        case = get_case(actor=self.actor, case_id=self.kwargs["id"])
        events = timeline(actor=self.actor, case_id=case.id)
        # A signal is shown inside its recall.
        events = replace(events, tables=[table for table in events.tables if table.model is not Signal])
        return {
            "case": case,
            "users": EndUser.objects.filter(scopes__case=case).distinct().order_by("id")[:USERS_NAMED],
            "held": Hold.objects.filter(case=case).exists(),
            "summary": summary_lines(actor=self.actor, case_id=case.external_id),
            "question": self.asked(Question),
            **self.events_context(events),
        }

    @command(NoteForm, Permission.WRITE)
    def note(self, text: str) -> HttpResponse:
        with in_tenant(self.actor.tenant.id):
            case = get_case(actor=self.actor, case_id=self.kwargs["id"])
        add_note(actor=self.actor, case_id=case.external_id, text=text, idempotency=self.idempotency)
        return self.done(to=f"{self.request.path}#latest")


class Conversations(EventsScreen):
    """This screen shows what a user said outside any case, in one session or in all."""

    template = "console/people/conversations.html"
    section = "people"

    def read(self) -> Context:
        person = get_user(actor=self.actor, id=self.kwargs["id"])
        session_id = self.asked(SessionChoice).given.get("session")
        session = person.sessions.filter(id=session_id).first() if session_id else None
        if session_id and not session:
            raise NotFound("This user has no such session.")
        events = timeline_outside_cases(actor=self.actor, user=person, session_id=session_id)
        return {"person": person, "session": session, **self.events_context(events)}
