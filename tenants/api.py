"""Authenticate a key or a user token, and give every route its base class."""

import json
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar
from uuid import UUID

from django.conf import settings
from django.db.models import Model, QuerySet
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
from recalld_core.errors import Forbidden, Invalid
from recalld_core.idempotency import Idempotency, once
from recalld_core.listing import Listing
from recalld_core.timing import server_timing, stage, stopwatch
from tenants import origins, system, tokens
from tenants.keys import use_key
from tenants.models import SystemKey
from tenants.roles import Actor, ActorKind, Permission


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Actor | SystemKey]:
        secret = _bearer(request)
        if secret is None:
            raise NotAuthenticated("Send an API key in the header `Authorization: Bearer KEY`.")
        if secret.startswith(tokens.PREFIX):
            return None, tokens.use_token(secret)
        caller = system.use_system_key(secret) if secret.startswith(system.PREFIX) else use_key(secret)
        if caller is None:
            raise AuthenticationFailed("This API key is unknown or revoked.")
        return None, caller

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
    """Limits the requests per minute of each key and each user token.

    The count is kept in this process, so that no request writes a row.
    """

    _minutes: OrderedDict[str, _Minute] = OrderedDict()
    """The minute that ends first comes first."""
    _lock = threading.Lock()

    def allow_request(self, request: Request, view: APIView) -> bool:
        caller, limits = request.auth, settings.LIMITS
        assert isinstance(caller, Actor | SystemKey)
        is_token = isinstance(caller, Actor) and caller.kind is ActorKind.TOKEN
        with self._lock:
            now = time.monotonic()
            while self._minutes and next(iter(self._minutes.values())).ends <= now:
                self._minutes.popitem(last=False)
            minute = self._minutes.setdefault(caller.label, _Minute(ends=now + 60))
            minute.requests += 1
            self._wait = minute.ends - now
            most = limits.token_requests_per_minute if is_token else limits.requests_per_minute
            return bool(minute.requests <= most)

    def wait(self) -> float:
        return self._wait


class ApiView(APIView):
    authentication_classes = (KeyAuthentication,)
    throttle_classes = (KeyThrottle,)
    pagination_class = Cursor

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

    def page(self, rows: QuerySet[Any] | Listing[Any], shape: type[Serializer[Any]]) -> Response:
        paginator = self.pagination_class()
        page = paginator.paginate_queryset(rows, self.request)
        return paginator.get_paginated_response(shape(page, many=True).data)


class SystemView(ApiView):
    """A route that only a system key may call."""

    @property
    def key(self) -> SystemKey:
        assert isinstance(self.request.auth, SystemKey)
        return self.request.auth

    def check_permissions(self, request: Request) -> None:
        if not isinstance(request.auth, SystemKey):
            raise Forbidden("This needs a system key, from `recalld key create --system`.")


class TenantView(ApiView):
    needs: ClassVar[Mapping[str, Permission]]
    """The permission that each HTTP method needs.

    Actions check it again. It is checked here so that a 403 comes before any complaint about the body.
    """

    for_tokens: ClassVar[tuple[str, ...]] = ()
    """The HTTP methods that a user token may call. They must keep to `Actor.user_id`."""

    @property
    def actor(self) -> Actor:
        assert isinstance(self.request.auth, Actor)
        return self.request.auth

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        origin = request.META.get("HTTP_ORIGIN")
        if origin and self.for_tokens and request.method == "OPTIONS":
            return origins.preflight(origin, methods=self.for_tokens)
        response = super().dispatch(request, *args, **kwargs)
        # A page may read refusals too, or it could not tell that its token has expired.
        if origin and (_bearer(request) or "").startswith(tokens.PREFIX):
            actor = getattr(request, "auth", None)
            if origins.is_listed(origin, tenant=actor.tenant if actor else None):
                origins.let_read(response, origin)
        return response

    def check_permissions(self, request: Request) -> None:
        if isinstance(request.auth, SystemKey):
            raise Forbidden(
                "A system key only manages tenants, at /v1/tenants. Use one of the tenant's keys."
            )
        method = "GET" if request.method == "HEAD" else str(request.method)
        if self.actor.kind is ActorKind.TOKEN:
            origins.require_listed(request.META.get("HTTP_ORIGIN"), tenant=self.actor.tenant)
            if method not in self.for_tokens:
                raise Forbidden("A user token may only read, correct and forget its user's memory.")
        if method in self.allowed_methods and method != "OPTIONS":
            self.actor.require(self.needs[method])

    def reading(self) -> AbstractContextManager[None]:
        """Open the snapshot transaction in which a GET reads its rows and serializes them."""
        return in_tenant(self.actor.tenant.id, snapshot=True)

    def once_with_secret(self, make: Callable[[], tuple[Model, str]]) -> tuple[UUID, str | None]:
        """Make a row that has a secret, and return its id and the secret.

        A repeated request gets only the id, because the idempotency record must not hold the secret.
        """
        secret = None

        def work() -> str:
            nonlocal secret
            row, secret = make()
            return str(row.pk)

        with in_tenant(self.actor.tenant.id):
            row_id = once(self.actor, self.idempotency, work)
        return UUID(row_id), secret


def _bearer(request: HttpRequest | Request) -> str | None:
    scheme, _, secret = str(request.META.get("HTTP_AUTHORIZATION", "")).partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


@cache
def _reader(shape: type[Serializer[Any]], *, partial: bool) -> Serializer[Any]:
    """Return a shared serializer for input, since building its fields costs more than using them."""
    return shape(partial=partial)
