"""Let the pages of the origins that a tenant lists call the API with user tokens, by the rules of CORS."""

import re
from collections.abc import Collection

from django.http import HttpResponse, HttpResponseBase
from django.utils.cache import patch_vary_headers

from recalld_core.api.problems import respond
from recalld_core.errors import Forbidden
from tenants.models import Tenant

MAX_ORIGINS = 20
PREFLIGHT_SECONDS = 600

_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]{1,253}|\[[0-9a-f:]{2,39}\])(?::([0-9]{1,5}))?/?")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NOT_LISTED = "This origin is not in the tenant's setting `allowed_origins`."


def normalised(origin: str) -> str | None:
    """Return an origin as a browser would send it, or None if the text is not an origin."""
    if not (match := _ORIGIN.fullmatch(origin.strip().lower())):
        return None
    scheme, host, port = match.groups()
    has_port = port and int(port) != _DEFAULT_PORTS[scheme]
    return f"{scheme}://{host}:{int(port)}" if has_port else f"{scheme}://{host}"


def is_listed(origin: str, *, tenant: Tenant | None) -> bool:
    """Return whether the tenant lists the origin. Without a valid token, any tenant's list counts."""
    if tenant:
        return origin in tenant.policy.allowed_origins
    listing = Tenant.objects.filter(policy_changes__allowed_origins__contains=[origin])
    return normalised(origin) == origin and listing.exists()


def require_listed(origin: str | None, *, tenant: Tenant) -> None:
    """Refuse another site's page. A request with no origin does not come from one."""
    if origin is not None and not is_listed(origin, tenant=tenant):
        raise Forbidden(_NOT_LISTED, code="origin_not_allowed")


def preflight(origin: str, *, methods: Collection[str]) -> HttpResponseBase:
    """Answer the question that a browser asks, without the token, before it sends a request."""
    if not is_listed(origin, tenant=None):
        return respond(Forbidden(_NOT_LISTED, code="origin_not_allowed"))
    headers = {
        "Access-Control-Allow-Methods": ", ".join(methods),
        "Access-Control-Allow-Headers": "Authorization, Content-Type, Idempotency-Key",
        "Access-Control-Max-Age": str(PREFLIGHT_SECONDS),
    }
    response = HttpResponse(status=204, headers=headers)
    let_read(response, origin)
    return response


def let_read(response: HttpResponseBase, origin: str) -> None:
    response["Access-Control-Allow-Origin"] = origin
    response["Access-Control-Expose-Headers"] = "Retry-After, X-Request-ID"
    patch_vary_headers(response, ["Origin"])
