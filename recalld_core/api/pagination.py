from typing import Any

from django.core.exceptions import ValidationError
from rest_framework import pagination, serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request

from recalld_core.api.fields import StrictSerializer
from recalld_core.errors import Invalid

PAGE_SIZE = 100
LARGEST_PAGE = 1000


class PageQuery(StrictSerializer):
    """The base of every list's query string."""

    cursor = serializers.CharField(required=False, help_text="From a page's `next` or `previous`.")
    limit = serializers.IntegerField(required=False, min_value=1, max_value=LARGEST_PAGE)


class Cursor(pagination.CursorPagination):
    """Pages in the queryset's own order, whose first field should be unique or nearly so."""

    page_size = PAGE_SIZE
    page_size_query_param = "limit"
    offset_cutoff = 2**31  # among equals a cursor is an offset. At DRF's own cap, 1,000, the pages never end

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        self.ordering = tuple(map(str, queryset.query.order_by))
        try:
            return super().paginate_queryset(queryset, request, view)
        except (NotFound, ValidationError, ValueError):
            raise Invalid.of_field("cursor", "Use the `next` or `previous` of a page, as it is.") from None

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        """DRF's own uses `nullable`, which OpenAPI 3.1 no longer has."""
        link = {"type": ["string", "null"], "format": "uri"}
        properties = {"next": link, "previous": link, "results": schema}
        return {"type": "object", "required": list(properties), "properties": properties}
