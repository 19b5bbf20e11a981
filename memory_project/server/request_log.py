"""Record each request's id, metrics and log line."""

import logging
import os
import re
import time
from collections.abc import Mapping
from functools import cache

from django.http import HttpRequest
from prometheus_client import Counter, Histogram

from memory_project.server import metrics
from tenants.models import SystemKey
from tenants.roles import Actor

METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
NO_ROUTE = "other"
"""The route label for a static file, an unknown URL, or a request that was refused before it had a thread."""
_OPAQUE_ID = re.compile(rb"[0-9a-fA-F-]{16,64}")

logger = logging.getLogger("memory_project.requests")


class RequestLog:
    def __init__(self, *, method: str, headers: Mapping[bytes, bytes]) -> None:
        given = headers.get(b"x-request-id", b"")
        # A proxy's id links its log to ours. Only hexadecimal ids are kept, so that no text can enter the
        # log.
        self.id = given.decode() if _OPAQUE_ID.fullmatch(given) else os.urandom(16).hex()
        self.request: HttpRequest | None = None
        self._method = method if method in METHODS else "OTHER"
        self._started = time.perf_counter()

    def end(self, *, status: int) -> None:
        """Count and log the finished request by its route pattern.

        The URL itself could hold a user's id or words.
        """
        seconds = time.perf_counter() - self._started
        match = self.request and self.request.resolver_match
        route = _readable(match.route) if match else NO_ROUTE
        count, durations = _series(self._method, route, status)
        count.inc()
        durations.observe(seconds)
        level = logging.WARNING if status >= 500 else logging.INFO
        if logger.isEnabledFor(level):
            facts = {"request_id": self.id, "method": self._method, "route": route, "status": status}
            if isinstance(actor := getattr(self.request, "auth", None), Actor):
                facts |= {"tenant_id": str(actor.tenant.id), "actor": actor.label}
            elif isinstance(actor, SystemKey):
                facts["actor"] = actor.label
            logger.log(level, "Answered.", extra={"facts": {**facts, "ms": round(seconds * 1000, 1)}})


@cache
def _readable(route: str) -> str:
    return "/" + route.removeprefix("^").removesuffix("$").removesuffix("/?")


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return metrics.requests.labels(method, route, status), metrics.request_seconds.labels(method, route)
