"""These screens show what memory held at a time, what it would have recalled, and what has changed since."""

from dataclasses import replace
from typing import Any

from django.utils import timezone

from audit import diffs, spreadsheet
from audit.history import Change, changes, history
from console.forms import Form, callers_id, moment, search
from console.paging import ListScreen
from console.screen import Context, Screen
from console.searching import every_audience
from recall.request import RecallRequest
from recall.retrieval.recall import recall
from recalld_core.errors import Invalid
from recalld_core.listing import Listing
from tenants.roles import Permission

SHOWN_CHARS = 400


class HeldFilters(Form):
    at = moment("As of", past=True)
    contains = search("Containing", "Exact words")
    collection = callers_id("Collection")
    user_id = callers_id("User")
    case_id = callers_id("Case")


class RecallFilters(Form):
    at = moment("As of", past=True)
    query = search("Query", "What would a user have asked?")
    user_id = callers_id("User")
    case_id = callers_id("Case")


class ChangeFilters(Form):
    at = moment("From", past=True)
    until = moment("Until", past=True)


class Held(ListScreen):
    template = "console/history/held.html"
    section = "history"
    needs = Permission.HISTORY
    filters_class = HeldFilters
    columns = spreadsheet.HISTORY

    def listing(self, **wanted: Any) -> Listing[Any]:
        return history(actor=self.actor, **wanted).reversed()


class RecallThen(Screen):
    template = "console/history/recall.html"
    section = "history"
    needs = Permission.HISTORY

    def prepare(self) -> None:
        self.filters, self.answers = self.asked(RecallFilters), {}
        wanted = self.filters.given
        if "query" in wanted and not self.filters.errors:
            at = wanted.pop("at", None)
            # Today's recall is also made with `as_of`, so that neither side is ranked with learning.
            now = RecallRequest(**wanted, audiences=every_audience(self.actor), as_of=timezone.now())
            asked = {"then": replace(now, as_of=at), "now": now} if at else {"now": now}
            self.answers = {side: recall(actor=self.actor, request=each) for side, each in asked.items()}

    def read(self) -> Context:
        texts = {
            side: {(each.source_id, each.text) for each in answer.results}
            for side, answer in self.answers.items()
        }
        in_both = set.intersection(*texts.values()) if texts else set()
        sides = {
            side: [(each, (each.source_id, each.text) not in in_both) for each in answer.results]
            for side, answer in self.answers.items()
        }
        return {"filters": self.filters, "sides": sides}


class Changes(ListScreen):
    template = "console/history/changes.html"
    section = "history"
    needs = Permission.HISTORY
    filters_class = ChangeFilters
    columns = spreadsheet.CHANGES

    def listing(self, **wanted: Any) -> Listing[Any]:
        since, until = wanted.get("at"), wanted.get("until")
        if since and until and until < since:
            raise Invalid.of_field("until", "It is before the start.")
        found = changes(actor=self.actor, since=since, until=until)
        return found if since else found.reversed()

    def read(self) -> Context:
        context = super().read()
        return context | {"changes": [(change, _difference(change)) for change in context["page"].rows]}


def _difference(change: Change) -> list[diffs.Piece]:
    if change.before and change.after and change.before != change.after:
        return diffs.abridged(diffs.by_word(change.before.text, change.after.text))
    version = change.after or change.before
    if version is None:
        return []
    cut = [diffs.Piece("skipped")] if version.length > SHOWN_CHARS else []
    return [diffs.Piece("same", version.text[:SHOWN_CHARS]), *cut]
