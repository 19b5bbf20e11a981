from http import HTTPStatus
from typing import Any

from memory_project.openapi.examples import ANSWERS, REQUESTS
from recalld_core.api.problems import PROBLEM_JSON
from recalld_core.api.schema import error_reference

JSON = "application/json"
ERRORS = {
    # status: when it happens, and an example's code and detail
    400: ("The request is at fault. `errors` names each field.", "invalid", "query: It may not be blank."),
    401: ("The key is missing or wrong.", "authentication_failed", "This API key is unknown or revoked."),
    403: ("The key's role or grants do not allow this.", "forbidden", "The app role may not erase."),
    404: ("An id is unknown, or is another tenant's.", "not_found", "There is no such source."),
    406: ("`Accept` rules out the answer.", "not_acceptable", "Could not satisfy the request Accept header."),
    409: (
        "It is at odds with what is stored, or its `Idempotency-Key` was used for another request.",
        "version_mismatch",
        "expected_version: The latest version is 4.",
    ),
    413: ("It is over a limit.", "too_large", "A JSON body can be at most 10,485,760 bytes."),
    415: (
        "The body's type is wrong.",
        "unsupported_media_type",
        'Unsupported media type "text/plain" in request.',
    ),
    429: ("The key has made too many requests this minute.", "throttled", "Request was throttled."),
    500: ("A fault of the service.", "internal", "Something went wrong on our side. The log has the cause."),
    503: (
        "It cannot be served just now.",
        "unavailable",
        "The database is not available. Try again shortly.",
    ),
}
RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}


def complete(result: dict[str, Any], **_: object) -> dict[str, Any]:
    """A postprocessing hook of drf-spectacular."""
    result["components"]["responses"] = {f"Error{status}": _error(status) for status in ERRORS}
    for methods in result["paths"].values():
        for operation in methods.values():
            _add_examples(operation)
    result["paths"]["/healthz"] = _probe("check_alive", "Whether the process answers.")
    result["paths"]["/readyz"] = _probe("check_ready", "Whether it can serve: the database answers.", 503)
    return result


def _add_examples(operation: dict[str, Any]) -> None:
    name = operation["operationId"]
    if name in REQUESTS:
        operation["requestBody"]["content"][JSON]["example"] = REQUESTS[name]
    for status, response in operation["responses"].items():
        if status.startswith("2") and name in ANSWERS:
            response["content"][JSON]["example"] = ANSWERS[name]


def _error(status: int) -> dict[str, Any]:
    when, code, detail = ERRORS[status]
    field, is_of_a_field, cause = detail.partition(": ")
    example = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
        "errors": {field: [cause]} if is_of_a_field else {},
    }
    content = {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/Problem"}, "example": example}}
    headers = {"headers": RETRY_AFTER} if status in (429, 503) else {}
    return {"description": when, "content": content, **headers}


def _probe(name: str, description: str, *errors: int) -> dict[str, Any]:
    schema = {"type": "object", "required": ["status"], "properties": {"status": {"type": "string"}}}
    fine = {"description": "OK", "content": {JSON: {"schema": schema, "example": {"status": "ok"}}}}
    return {
        "get": {
            "operationId": name,
            "summary": name.replace("_", " ").capitalize(),
            "description": f"{description} It needs no key.",
            "tags": ["health"],
            "security": [],
            "responses": {"200": fine, **{str(status): error_reference(status) for status in errors}},
        }
    }
