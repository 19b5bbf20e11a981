"""The `/healthz` and `/readyz` routes."""

from django.db import Error
from django.http import HttpRequest, JsonResponse

from recalld_core.api.problems import outage, respond
from recalld_core.errors import Unavailable
from tenants.models import Tenant


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> JsonResponse:
    """Report whether the database answers.

    The embedder is not checked, since the service works without it.
    """
    try:
        Tenant.objects.exists()
    except Error as error:
        return respond(outage(error) or Unavailable("The database is not ready. Run `recalld doctor`."))
    return JsonResponse({"status": "ok"})
