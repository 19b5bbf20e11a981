from typing import Any

from audit import spreadsheet
from audit.answers import answers, subject_of
from console.forms import Form, callers_id, moment, search
from console.paging import ListScreen
from recalld_core.errors import Unavailable
from recalld_core.listing import Listing
from tenants.roles import Permission


class AnswerFilters(Form):
    q = search("Subject", "Such as “refunds”")
    since = moment("From")
    until = moment("Until")
    user_id = callers_id("User")


class Answers(ListScreen):
    template = "console/answers.html"
    section = "answers"
    needs = Permission.HISTORY
    filters_class = AnswerFilters
    columns = spreadsheet.ANSWERS

    def prepare(self) -> None:
        super().prepare()
        query = self.filters.given.get("q")
        try:
            self.subject = subject_of(actor=self.actor, q=query) if query else None
        except Unavailable as outage:
            self.filters.add_error("q", str(outage))

    def listing(self, q: str = "", **wanted: Any) -> Listing[Any]:
        return answers(actor=self.actor, subject=self.subject, **wanted).reversed()
