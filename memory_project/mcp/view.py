"""`/mcp` is a route like any other, so it shares the API's keys, rate limit, threads and connections."""

from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from memory_project.mcp.connection import Connection
from recalld_core.api.fields import Identifier, StrictSerializer
from recalld_core.errors import Forbidden, TooLarge
from tenants.api import TenantView
from tenants.roles import Permission

LOCAL_PAGES = ("localhost", "127.0.0.1", "::1")


class AddressSerializer(StrictSerializer):
    user_id = Identifier(required=False)
    case_id = Identifier(required=False)
    audiences = serializers.CharField(required=False, help_text="Separated by commas.")
    shared = serializers.BooleanField(required=False, help_text="Lets it write what every user recalls.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs.get("shared") and attrs.keys() & {"user_id", "case_id"}:
            raise serializers.ValidationError({"shared": ["A shared address has no user_id and no case_id."]})
        return attrs

    def validate_audiences(self, given: str) -> tuple[str, ...]:
        return tuple(Identifier().run_validation(audience) for audience in given.split(","))


@extend_schema(exclude=True)
class McpView(TenantView):
    needs = {"POST": Permission.RECALL}

    def post(self, request: Request) -> HttpResponse:
        _check_origin(request.headers.get("Origin"))
        connection = Connection(actor=self.actor, **self.query(AddressSerializer))
        self.actor.require_audiences(connection.audiences, field="audiences")
        limit = settings.LIMITS.body_bytes
        body = request.stream.read(limit + 1) if request.stream else b""
        if len(body) > limit:
            raise TooLarge(f"A message can be at most {limit:,} bytes.")
        # The SDK takes over a second to import, which a process that never serves MCP should not pay.
        protocol = import_module("memory_project.mcp.protocol")
        response: HttpResponse = protocol.answer(connection, headers=request.headers, body=body)
        return response

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Accept any `Accept` header, so that an older client's GET for an event stream gets 405 rather than
        406.
        """
        return super().perform_content_negotiation(request, force=True)


def _check_origin(origin: str | None) -> None:
    if origin is None or origin in settings.CSRF_TRUSTED_ORIGINS:
        return
    try:
        is_local = urlsplit(origin).hostname in LOCAL_PAGES
    except ValueError:
        is_local = False
    if not is_local:
        raise Forbidden("A page of another site may not call this address.")
