from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse

from tenants.api.problems import respond
from tenants.errors import Unavailable
from tenants.models import Tenant


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> JsonResponse:
    """Whether the database answers. Without its embedder the service still stores and recalls."""
    try:
        Tenant.objects.exists()
    except DatabaseError:
        return respond(Unavailable("The database is not available."))
    return JsonResponse({"status": "ok"})
