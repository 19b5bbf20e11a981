"""Who is calling, and how often they may."""

import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from django.conf import settings
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from tenants.actions.keys import use_key
from tenants.roles import Actor

if TYPE_CHECKING:
    from rest_framework.views import APIView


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
    """Counted in this process, so that no request writes a hot row."""

    _minutes: dict[str, _Minute] = {}
    _lock = threading.Lock()

    def allow_request(self, request: Request, view: "APIView") -> bool:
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
