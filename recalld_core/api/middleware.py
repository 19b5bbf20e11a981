"""Middleware that lets API requests skip the middleware that only browsers need."""

from collections.abc import Callable
from functools import lru_cache

from django.http import HttpRequest, HttpResponseBase
from django.template.response import SimpleTemplateResponse
from django.urls import resolve

from recalld_core.db.isolation import unit_of_work

Handler = Callable[[HttpRequest], HttpResponseBase]

FOR_PROGRAMS = ("/v1/", "/mcp", "/healthz", "/readyz", "/metrics")
API_REFERENCE = "/v1/docs"

_route = lru_cache(maxsize=256)(resolve)


def straight_to_the_api(handler: Handler) -> Handler:
    """Call API views directly, skipping the later middleware for sessions, forms and static files.

    A route is served with or without its trailing slash. A redirect would cost a round trip, and some clients
    would drop the body.
    """

    @unit_of_work()
    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not request.path_info.startswith(FOR_PROGRAMS):
            return handler(request)
        request.path_info = request.path_info.removesuffix("/")
        if request.path_info == API_REFERENCE:
            return handler(request)
        request.resolver_match = route = _route(request.path_info)
        response: HttpResponseBase = route.func(request, *route.args, **route.kwargs)
        return response.render() if isinstance(response, SimpleTemplateResponse) else response

    return middleware
