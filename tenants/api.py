"""Authenticate a key, and give every route its base class."""

import json
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.throttling import BaseThrottle
from rest_framework.views import APIView

from recalld_core.api.pagination import Cursor
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Invalid
from recalld_core.idempotency import Idempotency
from recalld_core.listing import Listing
from recalld_core.timing import server_timing, stage, stopwatch
from tenants.keys import use_key
from tenants.roles import Actor, Permission


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Actor]:
        scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer":
            raise NotAuthenticated("Send an API key in the header `Authorization: Bearer KEY`.")
        actor = use_key(secret.strip())
        if actor is None:
            raise AuthenticationFailed("This API key is unknown or revoked.")
        return None, actor

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class KeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = KeyAuthentication
    name = "apiKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


@dataclass
class _Minute:
    ends: float
    requests: int = 0


class KeyThrottle(BaseThrottle):
    """Limits each key's requests per minute.

    The count is kept in this process, so that no request writes a row.
    """

    _minutes: dict[str, _Minute] = {}
    _lock = threading.Lock()

    def allow_request(self, request: Request, view: APIView) -> bool:
        assert isinstance(request.auth, Actor)
        now = time.monotonic()
        with self._lock:
            minute = self._minutes.get(request.auth.label)
            if minute is None or minute.ends <= now:
                minute = self._minutes[request.auth.label] = _Minute(ends=now + 60)
            minute.requests += 1
            self._wait = minute.ends - now
            return bool(minute.requests <= settings.LIMITS.requests_per_minute)

    def wait(self) -> float:
        return self._wait


class TenantView(APIView):
    authentication_classes = (KeyAuthentication,)
    throttle_classes = (KeyThrottle,)
    pagination_class = Cursor

    needs: ClassVar[Mapping[str, Permission]]
    """The permission that each HTTP method needs.

    Actions check it again. It is checked here so that a 403 comes before any complaint about the body.
    """

    @property
    def actor(self) -> Actor:
        assert isinstance(self.request.auth, Actor)
        return self.request.auth

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with stopwatch() as seconds:
            response = super().dispatch(request, *args, **kwargs)
            if isinstance(response, Response):
                response.render()
        response["Server-Timing"] = server_timing(seconds)
        return response

    def perform_authentication(self, request: Request) -> None:
        with stage("key"):
            super().perform_authentication(request)

    def check_permissions(self, request: Request) -> None:
        method = "GET" if request.method == "HEAD" else str(request.method)
        if method in self.allowed_methods and method != "OPTIONS":
            self.actor.require(self.needs[method])

    def body(self, shape: type[Serializer[Any]], *, partial: bool = False) -> dict[str, Any]:
        if not isinstance(self.request.data, dict):
            raise Invalid("The body must be a JSON object.")
        return dict(_reader(shape, partial=partial).run_validation(dict(self.request.data)))

    def query(self, shape: type[Serializer[Any]]) -> dict[str, Any]:
        """Return the validated query string, without `cursor` and `limit`, which `page` reads."""
        given = self.request.query_params
        if repeated := [name for name, values in given.lists() if len(values) > 1]:
            raise Invalid.of_field(repeated[0], "Give it once.")
        values = _reader(shape, partial=False).run_validation(given.dict())
        return {name: value for name, value in values.items() if name not in ("cursor", "limit")}

    @property
    def idempotency(self) -> Idempotency | None:
        key = self.request.META.get("HTTP_IDEMPOTENCY_KEY")
        if key is None:
            return None
        if not key.strip() or len(key) > settings.LIMITS.id_chars:
            raise Invalid.of_field("Idempotency-Key", f"Give 1 to {settings.LIMITS.id_chars} characters.")
        # An uploaded file is represented by its repr, which includes its digest.
        request = json.dumps([self.request.path_info, self.request.data], sort_keys=True, default=repr)
        return Idempotency.of(key=key, request=request)

    def reading(self) -> AbstractContextManager[None]:
        """Open the snapshot transaction in which a GET reads its rows and serializes them."""
        return in_tenant(self.actor.tenant.id, snapshot=True)

    def page(self, rows: QuerySet[Any] | Listing[Any], shape: type[Serializer[Any]]) -> Response:
        paginator = self.pagination_class()
        page = paginator.paginate_queryset(rows, self.request)
        return paginator.get_paginated_response(shape(page, many=True).data)


@cache
def _reader(shape: type[Serializer[Any]], *, partial: bool) -> Serializer[Any]:
    """Return a shared serializer for input, since building its fields costs more than using them."""
    return shape(partial=partial)
