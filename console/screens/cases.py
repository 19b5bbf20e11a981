"""This screen lists a tenant's cases, and searches them by name or by their turns and documents."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django import forms
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from console.forms import Form, search
from console.paging import ROWS, Page, newest_first, page_of
from console.screen import Context, Screen
from feedback.models import Signal
from recall.models import Case, Receipt, Scope, Source, Version
from recall.request import RecallRequest
from recall.retrieval.answers import Result
from recall.retrieval.cases import nearest_cases
from recall.retrieval.search import prepare_search
from recall.sources.cases import list_cases


class CaseFilters(Form):
    q = search("Search", "Id, title, user or what was said")
    rephrased = forms.BooleanField(label="Rephrased", required=False)
    unanswered = forms.BooleanField(label="Unanswered", required=False)


@dataclass(frozen=True, kw_only=True)
class Row:
    case: Case
    users: list[str]
    turns: int
    bad_signals: int
    said: Result | None = None
    """This is the passage that matched the search, if the case was found by its text."""
    audience: str = ""
    """This is the audience of that passage."""


class Cases(Screen):
    template = "console/cases.html"
    section = "cases"

    def prepare(self) -> None:
        self.filters = self.asked(CaseFilters)
        query = self.filters.given.get("q") if "cursor" not in self.request.GET else None
        self.search = None
        if query:
            request = RecallRequest(query=query)
            self.search = prepare_search(request, tenant=self.actor.tenant, now=timezone.now())

    def read(self) -> Context:
        cases = self._filtered()
        named = cases.filter(_named(query)) if (query := self.filters.given.get("q")) else cases
        page = page_of(newest_first(named, "activity", "id"), self.request)
        found = nearest_cases(self.search, actor=self.actor, among=cases, limit=ROWS) if self.search else []
        self.said = {each.case_id: each for each in found}
        order = list(self.said)
        meant = [case for case in cases.filter(external_id__in=order) if case not in page.rows]
        meant.sort(key=lambda case: order.index(case.external_id))
        rows = self._rows([*page.rows, *meant])
        return {
            "filters": self.filters,
            "page": Page(rows, previous=page.previous, next=page.next),
            "degraded": self.search and self.search.query is None,
        }

    def _filtered(self) -> QuerySet[Case]:
        cases = list_cases(actor=self.actor).annotate(activity=Coalesce("last_turn_at", "created_at"))
        recalls = Receipt.objects.filter(case=OuterRef("id"), purpose=Receipt.Purpose.LIVE)
        if self.filters.given.get("rephrased"):
            cases = cases.filter(Exists(recalls.filter(signals__kind=Signal.Kind.REPHRASE)))
        if self.filters.given.get("unanswered"):
            cases = cases.filter(Exists(recalls.exclude(empty_reason="")))
        return cases

    def _rows(self, cases: Sequence[Case]) -> list[Row]:
        ids, users = [case.id for case in cases], defaultdict(list)
        scopes = Scope.objects.filter(case__in=ids, user__isnull=False).order_by("user__external_id")
        for case_id, user in scopes.values_list("case_id", "user__external_id").distinct():
            users[case_id].append(user)
        turns = dict(
            Source.objects.filter(home__in=ids, kind=Source.Kind.TURN)
            .values_list("home")
            .annotate(Count("id"))
        )
        signals = Signal.objects.filter(receipt__case__in=ids, kind__in=Signal.BAD)
        bad = dict(signals.values_list("receipt__case").annotate(Count("id")))
        matched = Version.objects.filter(id__in=[each.version_id for each in self.said.values()])
        audiences = dict(matched.values_list("id", "scope__audience"))
        return [
            Row(
                case=case,
                users=users[case.id],
                turns=turns.get(case.id, 0),
                bad_signals=bad.get(case.id, 0),
                said=said,
                audience=audiences.get(said.version_id, "") if said else "",
            )
            for case in cases
            for said in [self.said.get(case.external_id)]
        ]


def _named(query: str) -> Q:
    theirs = Scope.objects.filter(user__external_id__iexact=query).values("case_id")
    return Q(external_id__icontains=query) | Q(title__icontains=query) | Q(id__in=theirs)
