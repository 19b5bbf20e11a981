"""The audit routes share this base view, which returns a listing as a page of JSON or whole as CSV."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponseBase, StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit.spreadsheet import Columns, csv_lines
from recalld_core.api.fields import Identifier, Time
from recalld_core.api.pagination import PageQuery
from recalld_core.db.isolation import in_tenant
from recalld_core.idempotency import once
from recalld_core.listing import Listing
from tenants.api import TenantView


class SheetQuery(PageQuery):
    format = serializers.ChoiceField(["json", "csv"], required=False, help_text="`csv` gives the whole list.")


class RangeQuery(SheetQuery):
    since = Time(required=False, help_text="The range includes this time.")
    until = Time(required=False, help_text="The range ends just before this time.")


class OwnerQuery(serializers.Serializer[Any]):
    user_id = Identifier(required=False)
    case_id = Identifier(required=False)


def page_or_sheet(shape: type[serializers.Serializer[Any]]) -> dict[Any, Any]:
    return {(200, "application/json"): shape(many=True), (200, "text/csv"): OpenApiTypes.STR}


def first_answer(view: TenantView, answer: dict[str, Any]) -> Response:
    """Respond with `answer`, or with the first answer if the request repeats an idempotency key.

    Use this only for a POST that changes nothing and whose answer holds no text, since the answer is stored.
    """
    with in_tenant(view.actor.tenant.id):
        return Response(once(view.actor, view.idempotency, lambda: answer))


class ListingView(TenantView):
    def query(self, shape: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        return {name: value for name, value in super().query(shape).items() if name != "format"}

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # Without `force`, a request with `Accept: text/csv` would get a 406.
        return super().perform_content_negotiation(request, force=True)

    def listed(
        self,
        find: Callable[[], Listing[Any]],
        shape: type[serializers.Serializer[Any]],
        *,
        columns: Columns | None = None,
    ) -> HttpResponseBase:
        """Respond with the listing that `find` returns.

        Call `query` first, to validate the paging parameters.
        """
        asked = self.request.query_params
        with self.reading():
            listing = find()
            if columns and asked.get("format") == "csv":
                return self._sheet(listing, columns)
            return self.page(listing, shape)

    def _sheet(self, listing: Listing[Any], columns: Columns) -> StreamingHttpResponse:
        name = self.request.path_info.rsplit("/", 1)[-1]
        return StreamingHttpResponse(
            csv_lines(listing, tenant_id=self.actor.tenant.id, columns=columns),
            content_type="text/csv; charset=utf-8",
            headers={"Content-Disposition": f'attachment; filename="{name}.csv"'},
        )
