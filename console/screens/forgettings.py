"""This screen lists what users have had forgotten, and lets an operator undo a forgetting."""

from uuid import UUID

from django.http import HttpResponse

from audit.forgetting.forget import list_forgettings, undo
from console.forms import Form, callers_id, our_id
from console.paging import page_of
from console.screen import Context, Screen, command
from tenants.roles import Permission


class ForgettingFilters(Form):
    user_id = callers_id("User")


class UndoForm(Form):
    forgetting = our_id()


class Forgettings(Screen):
    template = "console/forgettings.html"
    section = "forgettings"
    needs = Permission.HISTORY

    def read(self) -> Context:
        filters = self.asked(ForgettingFilters)
        listing = list_forgettings(actor=self.actor, **filters.given)
        return {"filters": filters, "page": None if filters.errors else page_of(listing, self.request)}

    @command(UndoForm, Permission.REVIEW)
    def undo(self, forgetting: UUID) -> HttpResponse:
        undo(actor=self.actor, forgetting_id=forgetting)
        return self.done("The forgetting is undone, and its turns can be recalled again.")
