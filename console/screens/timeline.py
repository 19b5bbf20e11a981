"""These screens show what happened in one case, and what memory holds that relates to it."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from uuid import UUID

from django import forms
from django.conf import settings
from django.http import HttpResponse

from audit.timeline import cursor_at, timeline
from console.forms import Form, our_id, prose, search
from console.notes import add_note
from console.paging import Page, page_of
from console.screen import Context, command
from console.screens.receipts import WithThumbs
from console.searching import every_audience
from feedback.models import Signal
from feedback.signals import liked_chunks
from recall.models import Case, Hold, Scope, Source, Version
from recall.models.sources import latest_versions
from recall.request import Reach, RecallRequest
from recall.retrieval.answers import Result
from recall.retrieval.recall import recall
from recall.sources.cases import get_case
from recall.sources.derived import summary_lines
from recall.sources.drafts import Draft
from recall.sources.queries import get_source
from recall.sources.write import amend
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict
from recalld_core.listing import cursor_for
from tenants.roles import Permission

EVENTS_PER_PAGE = 45
USERS_NAMED = 5
RELATED, RELATED_OWN_TURNS, RELATED_SEARCHED = 4, 2, 12
THE_END = (datetime.max.replace(tzinfo=UTC), UUID(int=0))


class NoteForm(Form):
    text = prose("Staff note", rows=2, hint="Add a note for your colleagues")


class CorrectionForm(Form):
    source = our_id()
    version = forms.IntegerField(widget=forms.HiddenInput)
    corrected = prose("What it should say", rows=4)


class Question(Form):
    q = search("Ask this case's memory", "Ask this case's memory")
    everywhere = forms.BooleanField(label="Include all cases", required=False)


class TimelinePosition(Form):
    """These query parameters name the turn to show, the turn to correct, and the recall to unfold."""

    turn = our_id(required=False)
    correct = our_id(required=False)
    open = our_id(required=False)


class Timeline(WithThumbs):
    template = "console/timeline.html"
    section = "cases"

    def read(self) -> Context:
        case, place = (
            get_case(actor=self.actor, case_id=self.kwargs["id"]),
            self.asked(TimelinePosition).given,
        )
        page = self._page(case, turn=place.get("turn"))
        texts = {each.version.source_id: each.version.text for each in page.rows if each.version}
        users = Scope.objects.filter(case=case, user__isnull=False).values_list(
            "user__external_id", flat=True
        )
        return {
            "case": case,
            "users": users.distinct()[:USERS_NAMED],
            "held": Hold.objects.filter(case=case).exists(),
            "summary": summary_lines(actor=self.actor, case_id=case.external_id),
            "page": page,
            "days": [list(events) for _, events in groupby(page.rows, key=lambda event: event.at.date())],
            "place": place,
            "question": self.asked(Question),
            "forms": {"correct": CorrectionForm(initial={"corrected": texts.get(place.get("correct"))})},
        }

    def _page(self, case: Case, *, turn: UUID | None) -> Page:
        """Return the page of events that the address asks for, or else the latest page."""
        events = timeline(actor=self.actor, case_id=case.id)
        # A signal is shown inside its recall.
        events = replace(events, tables=[table for table in events.tables if table.model is not Signal])
        if turn or self.request.GET.get("cursor"):
            start = cursor_at(get_source(actor=self.actor, source_id=turn)) if turn else None
            return page_of(events, self.request, start=start, size=EVENTS_PER_PAGE)
        end = cursor_for(events.key, THE_END, backwards=True)
        return replace(page_of(events, self.request, start=end, size=EVENTS_PER_PAGE), next=None)

    @command(NoteForm, Permission.WRITE)
    def note(self, text: str) -> HttpResponse:
        with in_tenant(self.actor.tenant.id):
            case = get_case(actor=self.actor, case_id=self.kwargs["id"])
        add_note(actor=self.actor, case_id=case.external_id, text=text, idempotency=self.idempotency)
        return self.done(to=f"{self.request.path}#latest")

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


class Related(WithThumbs):
    """This is the timeline's side panel. It loads separately, so the timeline never waits for an embedder."""

    template = "console/related.html"
    section = "cases"

    def prepare(self) -> None:
        asked = self.asked(Question).given
        with in_tenant(self.actor.tenant.id):
            self.case = get_case(actor=self.actor, case_id=self.kwargs["id"])
            turn = self._latest_turn()
        # A turn is used as the query only if it fits whole. Erasing a turn deletes the receipts that repeat
        # it exactly, and would miss a receipt that held only a part of it.
        fits = turn and len(turn.text) <= settings.LIMITS.query_chars
        query = asked.get("q") or (turn.text.strip() if turn and fits else "")
        self.answer = None
        if query:
            request = RecallRequest(
                query=query,
                case_id=self.case.external_id,
                user_id=turn.scope.address.user_id if turn else None,
                scope=Reach.TENANT if asked.get("everywhere") else Reach.DEFAULT,
                audiences=every_audience(self.actor),
                top_k=RELATED_SEARCHED,
            )
            self.answer = recall(actor=self.actor, request=request)
        self.unasked_about = None if asked.get("q") or not turn else turn.source_id

    def read(self) -> Context:
        return {
            "liked": liked_chunks(actor=self.actor, recall_id=self.answer.recall_id) if self.answer else (),
            "case": self.case,
            "answer": self.answer,
            "results": self._shown(self.answer.results) if self.answer else [],
            "unasked_about": self.unasked_about,
            "base": "console/parts/bare.html" if "panel" in self.request.GET else "console/frame.html",
        }

    def _shown(self, results: list[Result]) -> list[Result]:
        """Choose the results to show.

        Without a typed question, prefer what the timeline does not already show.
        """
        if self.unasked_about:
            results = [each for each in results if each.source_id != self.unasked_about]
            own = [each for each in results if each.turn and each.case_id == self.case.external_id]
            results = [each for each in results if each not in own[RELATED_OWN_TURNS:]]
        return results[:RELATED]

    def _latest_turn(self) -> Version | None:
        """Return the customer's latest turn, since that is what an operator has to answer."""
        scopes = list(Scope.objects.filter(case=self.case).values_list("id", flat=True))
        turns = latest_versions().filter(scope__in=scopes, indexed=True, role__in=("user", "exchange"))
        return (
            turns.exclude(source__state__in=Source.OUT_OF_USE).order_by("-occurred_at", "-source_id").first()
        )
