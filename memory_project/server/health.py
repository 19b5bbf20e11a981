from django.db import Error
from django.http import HttpRequest, JsonResponse

from recalld_core.api.problems import outage, respond
from recalld_core.errors import Unavailable
from tenants.models import Tenant


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> JsonResponse:
    """Whether the database answers. Without its embedder the service still stores and recalls."""
    try:
        Tenant.objects.exists()
    except Error as error:
        return respond(outage(error) or Unavailable("The database is not ready. Run `recalld doctor`."))
    return JsonResponse({"status": "ok"})
