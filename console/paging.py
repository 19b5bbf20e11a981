"""Show a list a page at a time, or whole as CSV. Pages are found by key, so the last is as quick as any."""

from dataclasses import dataclass
from typing import Any, ClassVar

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

from audit.spreadsheet import Columns, csv_lines
from console.forms import Form
from console.screen import Context, Screen
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Invalid, Problem
from recalld_core.listing import Listing

ROWS = 40


@dataclass(frozen=True)
class Page:
    rows: list[Any]
    previous: str | None = None
    next: str | None = None


def page_of(
    listing: Listing[Any], request: HttpRequest, *, start: str | None = None, size: int = ROWS
) -> Page:
    try:
        page = listing.page(cursor=request.GET.get("cursor") or start, limit=size)
    except Invalid:
        raise Invalid("This address names a page that the list does not have. Open the list again.") from None
    return Page(page.items, previous=page.previous, next=page.next)


def newest_first(rows: QuerySet[Any], *key: str) -> Listing[Any]:
    return Listing(tables=[rows], key=key, descending=True)


class ListScreen(Screen):
    """This screen shows filters above a list. With `?download=csv` it returns the whole list as a file."""

    filters_class: ClassVar[type[Form]]
    filters: Form
    columns: Columns

    def listing(self, **wanted: Any) -> Listing[Any]:
        raise NotImplementedError

    def prepare(self) -> None:
        self.filters = self.asked(self.filters_class)

    def read(self) -> Context:
        listing = self._listing()
        return {"filters": self.filters, "page": page_of(listing, self.request) if listing else Page([])}

    def get(self, request: HttpRequest) -> HttpResponseBase:
        if request.GET.get("download") != "csv":
            return self.show()
        self.prepare()
        with in_tenant(self.actor.tenant.id):
            listing = self._listing()
        if listing is None:
            return self.show(status=Invalid.status)
        lines = csv_lines(listing, tenant_id=self.actor.tenant.id, columns=self.columns)
        assert request.resolver_match
        name = f"{self.actor.tenant.name}-{request.resolver_match.url_name}.csv"
        return StreamingHttpResponse(lines, content_type="text/csv; charset=utf-8", headers=attachment(name))

    def _listing(self) -> Listing[Any] | None:
        """Return the filtered listing, or None if a filter is invalid. Ignoring a filter would mislead."""
        if self.filters.errors:
            return None
        try:
            return self.listing(**self.filters.given)
        except Problem as problem:
            if not problem.errors:
                raise
            self.filters.refuse(problem)
            return None


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": str(content_disposition_header(True, name))}
