"""The query parameters and the JSON shape that every list in the API shares."""

from typing import Any

from rest_framework import pagination, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from recalld_core.api.fields import StrictSerializer
from recalld_core.listing import PAGE_SIZE, Listing

LARGEST_PAGE = 1000


class PageQuery(StrictSerializer):
    """The base of every list's query string."""

    cursor = serializers.CharField(required=False, help_text="From a page's `next` or `previous`.")
    limit = serializers.IntegerField(required=False, min_value=1, max_value=LARGEST_PAGE)


class Cursor(pagination.BasePagination):
    """Gives one page of a `Listing` or a queryset. A queryset's `order_by` fields must be unique together."""

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        """Return the page's items. The view must already have checked the query string with `PageQuery`."""
        listing = queryset
        if not isinstance(listing, Listing):
            listing = Listing(tables=[queryset], key=tuple(queryset.query.order_by))
        limit = serializers.IntegerField().to_internal_value(request.query_params.get("limit") or PAGE_SIZE)
        self._page = listing.page(cursor=request.query_params.get("cursor"), limit=limit)
        self._url = request.build_absolute_uri()
        return list(self._page.items)

    def get_paginated_response(self, data: Any) -> Response:
        cursors = {"next": self._page.next, "previous": self._page.previous}
        links = {name: at and replace_query_param(self._url, "cursor", at) for name, at in cursors.items()}
        return Response({**links, "results": data})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Describe a page for OpenAPI."""
        link = {"type": ["string", "null"], "format": "uri"}
        properties = {"next": link, "previous": link, "results": schema}
        return {"type": "object", "required": list(properties), "properties": properties}
