from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

Handler = Callable[[HttpRequest], HttpResponseBase]


def optional_trailing_slash(handler: Handler) -> Handler:
    """Serve both spellings of a route. A redirect would cost a round trip, and some clients the body."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith(("/v1/", "/healthz", "/readyz")):
            request.path_info = request.path_info.removesuffix("/")
        return handler(request)

    return middleware
