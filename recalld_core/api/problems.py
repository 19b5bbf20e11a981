"""Turn every error of the API into an RFC 9457 problem response."""

import logging
import math
import sys
from collections.abc import Iterator
from errno import EDQUOT, ENOSPC
from http import HTTPStatus
from typing import Any

import psycopg
from django.db import IntegrityError, InterfaceError, OperationalError
from django.http import HttpRequest, JsonResponse
from psycopg.errors import DiskFull, ForeignKeyViolation
from rest_framework import exceptions
from rest_framework.exceptions import ErrorDetail
from rest_framework.settings import api_settings

from recalld_core.errors import Conflict, Invalid, NotFound, Problem, TooLarge, Unavailable
from recalld_core.text import storable

PROBLEM_JSON = "application/problem+json"
RETRY_SECONDS = 2
_DATABASE_TROUBLE = (OperationalError, InterfaceError, psycopg.OperationalError, psycopg.InterfaceError)

logger = logging.getLogger(__name__)


def respond(problem: Problem, *, retry_after: float = RETRY_SECONDS) -> JsonResponse:
    body = {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "code": problem.code,
        # An error may quote what it refuses.
        "detail": storable(str(problem)),
        "errors": {
            storable(field): [storable(cause) for cause in causes] for field, causes in problem.errors.items()
        },
    }
    response = JsonResponse(body, status=problem.status, content_type=PROBLEM_JSON)
    if problem.status == HTTPStatus.UNAUTHORIZED:
        response["WWW-Authenticate"] = "Bearer"
    if problem.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        response["Retry-After"] = math.ceil(retry_after)
    return response


def handle_exception(error: Exception, context: dict[str, Any]) -> JsonResponse | None:
    match error:
        case Problem():
            return respond(error)
        case exceptions.ValidationError():
            return respond(validation_problem(error))
        case exceptions.APIException():
            problem = _problem(error.status_code, str(error.detail), code=error.default_code)
            return respond(problem, retry_after=getattr(error, "wait", None) or RETRY_SECONDS)
        case IntegrityError() if isinstance(error.__cause__, ForeignKeyViolation):
            return respond(Conflict("Something that this request names was erased while it ran."))
    return respond(unavailable) if (unavailable := outage(error)) else None


def outage(error: BaseException | None) -> Unavailable | None:
    """Return the 503 for a temporary failure, such as a database outage, and log its cause.

    Otherwise return None.
    """
    cause = error.__cause__ if isinstance(error, OperationalError | InterfaceError) else error
    if isinstance(cause, DiskFull) or (isinstance(cause, OSError) and cause.errno in (ENOSPC, EDQUOT)):
        problem = Unavailable("The service has run out of disk space. Try again later.", code="disk_full")
    elif isinstance(error, MemoryError):
        problem = Unavailable("The service is short of memory. Try again shortly.", code="busy")
    elif isinstance(error, _DATABASE_TROUBLE):
        problem = Unavailable("The database is not available. Try again shortly.")
    else:
        return None
    logger.warning("%s", problem, extra={"outage": cause or error})
    return problem


def not_found(request: HttpRequest, exception: Exception) -> JsonResponse:
    return respond(NotFound("There is nothing at this address. /v1/docs lists the routes."))


def bad_request(request: HttpRequest, exception: Exception) -> JsonResponse:
    return respond(Invalid(str(exception)))


def server_error(request: HttpRequest) -> JsonResponse:
    if unavailable := outage(sys.exception()):  # The error arose outside the API's views, as in signing in.
        return respond(unavailable)
    return respond(_problem(500, "Something went wrong on our side. The log has the cause.", code="internal"))


def _problem(status: int, detail: str, *, code: str) -> Problem:
    problem = Problem(detail, code=code)
    problem.status = status
    return problem


def validation_problem(error: exceptions.ValidationError) -> Problem:
    errors: dict[str, list[str]] = {}
    kind: type[Problem] = Invalid
    for path, cause in _causes(error.detail, ""):
        errors.setdefault(path.removeprefix(".") or "body", []).append(str(cause))
        if cause.code == TooLarge.code:
            kind = TooLarge
    return kind.of_fields(errors)


def _causes(detail: Any, path: str) -> Iterator[tuple[str, ErrorDetail]]:
    """Flatten DRF's nested errors, and yield each with a path such as `.sources[3].text`."""
    if isinstance(detail, ErrorDetail):
        yield path, detail
        return
    for key, item in detail.items() if isinstance(detail, dict) else enumerate(detail):
        if key == api_settings.NON_FIELD_ERRORS_KEY or (isinstance(detail, list) and isinstance(item, str)):
            yield from _causes(item, path)
        else:
            yield from _causes(item, f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}")
