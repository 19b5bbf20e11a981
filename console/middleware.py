"""Set the security headers of the HTML pages, and hold each session to what it may open."""

from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponseBase
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin

from console.screen import database_away
from console.signin import sessions
from recalld_core.api.middleware import Handler

_ALWAYS = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
STRICT = f"{_ALWAYS}; style-src 'self'"
# Swagger UI sets inline styles on its own elements.
API_REFERENCE = f"{_ALWAYS}; style-src 'self' 'unsafe-inline'"


def page_headers(handler: Handler) -> Handler:
    """Add a content security policy to pages. An API request costs only two string comparisons here."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = handler(request)
        if request.path_info.startswith("/admin"):
            response["Content-Security-Policy"] = STRICT
            add_never_cache_headers(response)  # Erased text must not live on in a browser's cache.
        elif request.path_info == "/v1/docs":
            response["Content-Security-Policy"] = API_REFERENCE
        return response

    return middleware


class SessionLimits(MiddlewareMixin):
    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponseBase | None:
        if not (request.path_info.startswith("/admin") and request.resolver_match):
            return None
        try:
            return sessions.detour(request, screen=request.resolver_match.view_name)
        except (OperationalError, InterfaceError):
            return database_away(request)
