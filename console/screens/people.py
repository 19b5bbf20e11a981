"""These screens list a tenant's end users, and show and change what memory holds about one of them."""

from uuid import UUID

from django import forms
from django.db.models import Count, F, Max, Min, TextField
from django.db.models.functions import Cast
from django.http import FileResponse, HttpResponse

from audit.forgetting.forget import forget
from audit.users.merge import merge_users
from audit.users.queries import get_user, list_users, summarise
from console.forms import Form, callers_id, choice, line, our_id, prose, search
from console.paging import newest_first, page_of
from console.profiles import histories_of
from console.screen import Context, Screen, command
from recall.models import EndUser, Hold, Source
from recall.models.sources import MAX_FACT_CHARS, latest_versions
from recall.profile.facts import correct_fact, get_fact, list_facts, remove_fact
from recall.sources.cases import list_cases
from recall.sources.derived import summary_lines
from recall.sources.drafts import Draft
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, Invalid, NotFound
from tenants.roles import Permission
from transfer.api import download

LISTED = 12


class PeopleFilters(Form):
    q = search("Search", "Part of a user's id")


class PersonView(Form):
    """These query parameters name the fact to correct, and the topic whose forgetting is previewed."""

    correct = our_id(required=False)
    about = line("Topic", required=False, widget=forms.TextInput({"placeholder": "my address"}))


class FactForm(Form):
    fact = our_id()


class FactCorrectionForm(FactForm):
    version = forms.IntegerField(widget=forms.HiddenInput)
    text = prose("What it should say", rows=2, most=MAX_FACT_CHARS)
    category = choice("Category", Source.Category.values)


class ForgetForm(Form):
    fact = our_id(required=False)
    about = line("Topic", required=False, widget=forms.HiddenInput)


class MergeForm(Form):
    into = callers_id("Merge into the user", required=True)


class People(Screen):
    template = "console/people/people.html"
    section = "people"

    def read(self) -> Context:
        filters = self.asked(PeopleFilters)
        users = list_users(actor=self.actor, **filters.given)
        return {"filters": filters, "page": None if filters.errors else page_of(users, self.request)}


class Person(Screen):
    template = "console/people/person.html"
    section = "people"

    def prepare(self) -> None:
        self.view, self.preview = self.asked(PersonView), None
        if (about := self.view.given.get("about")) and self.actor.may(Permission.WRITE):
            self.preview = forget(actor=self.actor, user_id=self._user_id(), about=about, dry_run=True)

    def read(self) -> Context:
        person = get_user(actor=self.actor, id=self.kwargs["id"])
        facts = list_facts(actor=self.actor, user_id=person.external_id)
        page = page_of(newest_first(facts, "source_id"), self.request)
        correcting = next((it for it in page.rows if it.source_id == self.view.given.get("correct")), None)
        initial = {"text": correcting.text, "category": correcting.source.category} if correcting else {}
        cases = list_cases(actor=self.actor, user_id=person.external_id)
        return {
            "person": person,
            "activity": summarise([person], actor=self.actor)[0],
            "held": Hold.objects.filter(user=person).exists(),
            "summary": summary_lines(actor=self.actor, user_id=person.external_id),
            "page": page,
            "histories": histories_of(page.rows, profile=list(facts)),
            "cases": cases.order_by(F("last_turn_at").desc(nulls_last=True), "-id")[:LISTED],
            "sessions": _sessions_of(person),
            "view": self.view,
            "correcting": correcting,
            "preview": self.preview,
            "forms": {"correct": FactCorrectionForm(initial=initial)},
        }

    @command(FactCorrectionForm, Permission.WRITE)
    def correct(self, fact: UUID, version: int, text: str, category: str) -> HttpResponse:
        self._require_theirs(fact)
        draft = Draft(text=text, category=category, expected_version=version)
        try:
            correct_fact(actor=self.actor, fact_id=fact, draft=draft)
        except Conflict:
            latest = get_fact(actor=self.actor, fact_id=fact)
            # If the same member stored the same text, the conflict was only a double click.
            if (latest.actor, latest.text) != (self.actor.label, text):
                advice = (
                    "Someone else changed this fact meanwhile. Theirs is above: save again to replace it."
                )
                raise Conflict.of_field("text", advice) from None
        return self.done("The fact is corrected.", to=self.here(correct=None))

    @command(FactForm, Permission.WRITE)
    def remove(self, fact: UUID) -> HttpResponse:
        self._require_theirs(fact)
        remove_fact(actor=self.actor, fact_id=fact)
        return self.done("The fact is removed from the profile. Its turn is still recalled.")

    @command(ForgetForm, Permission.WRITE)
    def forget(self, fact: UUID | None, about: str | None) -> HttpResponse:
        outcome = forget(
            actor=self.actor,
            user_id=self._user_id(),
            source_id=fact,
            about=about,
            idempotency=self.idempotency,
        )
        done = "It is forgotten. You can undo that under Forgotten."
        return self.done(done if outcome.forgetting else "Nothing was left to forget.", to=self.request.path)

    @command(MergeForm, Permission.WRITE)
    def merge(self, into: str) -> HttpResponse:
        user_id = self._user_id()
        with in_tenant(self.actor.tenant.id):
            account = EndUser.objects.filter(external_id=into).exclude(external_id=user_id).first()
        # The API would create the user, but here an unknown id is far more likely a slip of the hand.
        if account is None:
            raise Invalid.of_field("into", "No other user has that id. Nothing was merged.")
        merge_users(actor=self.actor, from_id=user_id, into_id=into, idempotency=self.idempotency)
        return self.done("The two users are now one.", to=self.url("person", account.id))

    @command(Form, Permission.MANAGE)
    def export(self) -> FileResponse:
        return download(actor=self.actor, user_id=self._user_id())

    def _user_id(self) -> str:
        with in_tenant(self.actor.tenant.id):
            return get_user(actor=self.actor, id=self.kwargs["id"]).external_id

    def _require_theirs(self, fact_id: UUID) -> None:
        if get_fact(actor=self.actor, fact_id=fact_id).scope.user_id != self.kwargs["id"]:
            raise NotFound("This user has no such fact.")


def _sessions_of(person: EndUser) -> list[Context]:
    """Return the user's latest sessions. Their turns that name no session count as one, in each case."""
    turns = latest_versions().filter(scope__user=person, source__kind=Source.Kind.TURN)
    sessions = turns.values(
        session_id=F("source__session_id"),
        name=F("source__session__external_id"),
        moved=F("source__in_former_session"),
        case_id=F("scope__case_id"),
        case_name=F("scope__case__external_id"),
    ).annotate(turns=Count("id"), last=Max("occurred_at"), first_turn=Min(Cast("source_id", TextField())))
    return [dict(each) for each in sessions.order_by("-last")[:LISTED]]
