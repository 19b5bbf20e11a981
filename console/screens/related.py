"""A case's side panel shows the documents that bear on it, the nearest other cases, and the profile."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import F, Window
from django.db.models.functions import RowNumber

from console.forms import Form, search
from console.messages import said_in
from console.screen import Context
from console.screens.receipts import WithThumbs
from console.searching import every_audience
from console.subjects import subject_of, without_small_talk
from feedback.signals import liked_chunks
from recall.models import Case, EndUser, Source, Version
from recall.models.sources import NOTE, PAIR, USER_ROLES, latest_versions
from recall.profile.facts import list_facts
from recall.ranking.person import ALWAYS
from recall.request import RecallRequest
from recall.retrieval.answers import Result
from recall.retrieval.cases import nearest_cases
from recall.retrieval.recall import recall_in_full
from recall.sources.cases import get_case
from recall.sources.turns import UNINDEXED_ROLES
from recalld_core.db.isolation import in_tenant

PASSAGES, CASES, FACTS = 3, 3, 6
LAST_TURNS_READ = 8


class Question(Form):
    q = search("Ask this case's memory", "Ask this case's memory")


@dataclass(frozen=True)
class Remark:
    text: str
    audience: str


@dataclass(frozen=True, kw_only=True)
class SimilarCase:
    case: Case
    matched: Result
    audience: str
    reply: Remark | None
    """This is the last reply that was more than a courtesy."""
    note: Remark | None

    @property
    def matched_its_ending(self) -> bool:
        """Return whether the matching text is shown anyway, as the last reply or note."""
        return any(each and each.text.startswith(self.matched.text) for each in (self.reply, self.note))


class Related(WithThumbs):
    """The panel loads separately, so that the timeline never waits for an embedder."""

    template = "console/related.html"
    section = "cases"

    def prepare(self) -> None:
        self.asked_for = self.asked(Question).given.get("q")
        with in_tenant(self.actor.tenant.id):
            self.case = get_case(actor=self.actor, case_id=self.kwargs["id"])
            self.subject = subject_of(self.case)
        self.recalled = None
        if query := self.asked_for or self.subject.text:
            quoted = () if self.asked_for else self.subject.turns
            request = RecallRequest(
                query=query,
                case_id=self.case.external_id,
                user_id=self.subject.user_id,
                audiences=every_audience(self.actor),
                kind=None if self.asked_for else Source.Kind.DOCUMENT,
                top_k=PASSAGES,
                quoted_turns=tuple(str(turn.source_id) for turn in quoted),
            )
            self.recalled = recall_in_full(actor=self.actor, request=request)

    def read(self) -> Context:
        context = {
            "case": self.case,
            "asked_for": self.asked_for,
            "base": "console/parts/bare.html" if "panel" in self.request.GET else "console/frame.html",
            **self._profile(),
        }
        if self.recalled is None:
            return context
        answer, others = self.recalled.answer, Case.objects.exclude(id=self.case.id)
        nearest = nearest_cases(
            self.recalled.search, actor=self.actor, among=others, limit=CASES, varied=True
        )
        shown = Version.objects.filter(id__in=[each.version_id for each in (*answer.results, *nearest)])
        audiences = dict(shown.values_list("id", "scope__audience"))
        return context | {
            "answer": answer,
            "liked": liked_chunks(actor=self.actor, recall_id=answer.recall_id),
            "results": [
                (it, audiences[it.version_id]) for it in answer.results if it.version_id in audiences
            ],
            "similar": _with_endings(nearest, audiences),
        }

    def _profile(self) -> Context:
        person = EndUser.objects.filter(external_id=self.subject.user_id or "").first()
        if person is None:
            return {}
        newest_first = list_facts(actor=self.actor, user_id=person.external_id).reverse()
        facts = sorted(newest_first, key=lambda fact: fact.source.category not in ALWAYS)
        return {"person": person, "facts": facts[:FACTS], "more_facts": len(facts[FACTS:])}


def _with_endings(nearest: Sequence[Result], audiences: dict[UUID, str]) -> list[SimilarCase]:
    named = Case.objects.filter(external_id__in=[each.case_id for each in nearest])
    cases = {case.external_id: case for case in named}
    turns = (
        latest_versions()
        .filter(scope__case__in=cases.values(), source__kind=Source.Kind.TURN)
        .exclude(source__state__in=Source.OUT_OF_USE)
        .exclude(role__in=(*USER_ROLES, *UNINDEXED_ROLES))
    )
    from_the_end = Window(RowNumber(), F("scope__case"), order_by=("-occurred_at", "-source_id"))
    last: defaultdict[UUID | None, dict[bool, Remark]] = defaultdict(dict)
    for turn in turns.annotate(place=from_the_end).filter(place__lte=LAST_TURNS_READ).order_by("place"):
        text = said_in(turn).rpartition("\nA: ")[2] if turn.role == PAIR else said_in(turn)
        if without_small_talk(text[:2000]):
            last[turn.scope.case_id].setdefault(turn.role == NOTE, Remark(text, turn.scope.audience))
    return [
        SimilarCase(
            case=case,
            matched=each,
            audience=audiences[each.version_id],
            reply=last[case.id].get(False),
            note=last[case.id].get(True),
        )
        for each in nearest
        for case in [cases[each.case_id or ""]]
    ]
