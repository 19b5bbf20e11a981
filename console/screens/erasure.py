"""These screens erase data, show the receipts of erasures, and manage legal holds."""

from collections.abc import Sequence
from uuid import UUID

from django import forms
from django.http import HttpResponse

from audit.erasure.erase import erase, get_erasure, list_erasures, preview
from audit.erasure.footprint import Subject, footprint_of
from audit.erasure.holds import list_holds, place_hold, release_hold
from audit.models import Erasure
from console.forms import Form, callers_id, choice, line, our_id
from console.notes import noted_cases_of
from console.paging import page_of
from console.screen import Context, Screen, command
from recall.models import Hold, Version
from recall.models.sources import latest_by_source
from recalld_core.errors import Conflict, Invalid, NotFound
from tenants.roles import Permission


class SubjectForm(Form):
    kind = choice("What", Erasure.Subject.values, required=False)
    name = callers_id("Its id")


class EraseForm(Form):
    confirmation = callers_id(
        "Type its id to confirm", required=True, widget=forms.TextInput({"autocomplete": "off"})
    )


class HoldForm(Form):
    kind = choice("What", Erasure.Subject.values)
    name = callers_id("Its id", required=True)
    reason = line("Reason")


class ReleaseForm(Form):
    hold = our_id()


class Erasures(Screen):
    template = "console/erasure/erasures.html"
    section = "erasure"
    needs = Permission.READ_ERASURES

    def prepare(self) -> None:
        self.filters, self.subject, self.preview, self.obstacle = self.asked(SubjectForm), None, None, None
        try:
            self.subject = self._named()
            if self.subject and self.actor.may(Permission.ERASE):
                self.preview = preview(actor=self.actor, subject=self.subject)
        except Invalid as fault:
            self.filters.refuse(fault)
        except (Conflict, NotFound) as obstacle:
            self.obstacle = obstacle

    def read(self) -> Context:
        of_user = self.preview and self.preview.subject == Erasure.Subject.USER
        return {
            "filters": self.filters,
            "noted": noted_cases_of(self.filters.given["name"]) if of_user else (),
            "preview": self.preview,
            "obstacle": self.obstacle,
            "holds": _with_versions(self._holds_in_the_way()),
            "page": page_of(list_erasures(actor=self.actor, subject=self.subject), self.request),
        }

    @command(EraseForm, Permission.ERASE)
    def erase(self, confirmation: str) -> HttpResponse:
        subject = self._named()
        if subject is None or confirmation != self.asked(SubjectForm).given["name"]:
            raise Invalid.of_field("confirmation", "That is not its id. Nothing was erased.")
        erasure = erase(actor=self.actor, subject=subject, idempotency=self.idempotency)
        return self.done(to=self.url("erasure-receipt", erasure.id))

    def _holds_in_the_way(self) -> list[Hold]:
        if not (self.subject and isinstance(self.obstacle, Conflict)):
            return []
        footprint = footprint_of(self.subject.kind, self.subject.find(actor=self.actor))
        return list(footprint.holds().select_related("user", "case"))

    def _named(self) -> Subject | None:
        filters = self.asked(SubjectForm)
        return (
            _subject(filters.given.get("kind", ""), filters.given["name"])
            if "name" in filters.given and not filters.errors
            else None
        )


class ErasureReceipt(Screen):
    template = "console/erasure/receipt.html"
    section = "erasure"
    needs = Permission.READ_ERASURES

    def read(self) -> Context:
        return {"erasure": get_erasure(actor=self.actor, erasure_id=self.kwargs["id"])}


class Holds(Screen):
    template = "console/erasure/holds.html"
    section = "erasure"
    needs = Permission.READ_SETTINGS

    def read(self) -> Context:
        page = page_of(list_holds(actor=self.actor), self.request)
        return {"page": page, "holds": _with_versions(page.rows)}

    @command(HoldForm, Permission.MANAGE)
    def place(self, kind: str, name: str, reason: str) -> HttpResponse:
        try:
            place_hold(
                actor=self.actor, subject=_subject(kind, name), reason=reason, idempotency=self.idempotency
            )
        except NotFound:
            raise Invalid.of_field("name", f"There is no such {kind}.") from None
        return self.done("The hold is placed.")

    @command(ReleaseForm, Permission.MANAGE)
    def release(self, hold: UUID) -> HttpResponse:
        self.once(lambda: release_hold(actor=self.actor, hold_id=hold))
        return self.done("The hold is released.")


def _with_versions(holds: Sequence[Hold]) -> list[tuple[Hold, Version | None]]:
    """Pair each hold with the latest version of its source, if it is on a source."""
    versions = latest_by_source([hold.source_id for hold in holds], "turn")
    return [(hold, versions.get(hold.source_id)) for hold in holds]


def _subject(kind: str, name: str) -> Subject:
    if kind != Erasure.Subject.SOURCE:
        return Subject.of(case_id=name) if kind == Erasure.Subject.CASE else Subject.of(user_id=name)
    try:
        return Subject.of(source_id=UUID(name.strip()))
    except ValueError:
        raise Invalid.of_field("name", "A source's id is on its page, under Details.") from None
