"""Add examples and error responses to the OpenAPI description. Tests check each example against the API."""

from http import HTTPStatus
from typing import Any

from recall.retrieval.blocks import PREFACE
from recalld_core.api.problems import PROBLEM_JSON
from recalld_core.api.schema import error_reference
from recalld_core.digests import sha256

SOURCE_ID = "019cb2a4-51f0-7c32-9d41-6f0e8a7b3c15"
CHUNK_ID = "019cb2a4-5203-7a80-b7c6-2d94e1f05a68"
RECALL_ID = "019cb2b9-0e47-7d15-8a23-c47b90d6e2f1"
POLICY = "Refunds are paid within 14 days of a return."
QUESTION = "When do I get my money back?"

REQUESTS: dict[str, dict[str, Any]] = {
    "add_fact": {"user_id": "u1", "text": "Always answer in German.", "category": "instruction"},
    "correct_fact": {"text": "Always answer in French."},
    "set_time_zone": {"user_id": "u1", "time_zone": "Europe/Lisbon"},
    "add_source": {"external_id": "refunds.md", "collection": "help", "title": "Refunds", "text": POLICY},
    "add_sources": {
        "sources": [
            {"external_id": "delivery.md", "text": "Delivery takes three working days."},
            {"text": "Prefers to be reached by email.", "user_id": "u1", "metadata": {"from": "crm"}},
        ]
    },
    "change_source": {"title": "Refunds and returns", "pinned": True},
    "sync_sources": {"collection": "help", "manifest": {"refunds.md": sha256(POLICY)}, "prune": True},
    "add_turns": {
        "user_id": "u1",
        "session_id": "s3",
        "turns": [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": "Within 14 days.", "recall_ids": [RECALL_ID]},
        ],
    },
    "recall": {"query": QUESTION, "user_id": "u1", "session_id": "s3", "top_k": 5},
    "save_case": {"case_id": "c7", "title": "A damaged parcel"},
    "save_cases": {"cases": [{"case_id": "c7", "status": "closed"}, {"case_id": "c8"}]},
    "change_case": {"status": "closed"},
    "create_tenant": {"name": "acme", "storage_limit": 1_000_000_000},
    "limit_tenant": {"storage_limit": 2_000_000_000},
    "create_key": {"name": "support chat", "role": "app", "erasure": True},
    "create_user_token": {"user_id": "u1", "expires_in": 900},
    "invite_member": {"name": "The new support lead", "role": "operator"},
    "change_member": {"role": "auditor"},
    "change_settings": {"top_k": 8},
    "give_feedback": {"recall_id": RECALL_ID, "signal": "helpful"},
    "start_job": {"kind": "scoring"},
    "verify_ledger": {},
    "erase": {"user_id": "u1", "dry_run": True},
    "forget": {"user_id": "u1", "about": "my diabetes", "dry_run": True},
    "merge_users": {"from": "visitor-7f3a", "into": "u1"},
    "place_hold": {"case_id": "c7", "reason": "A dispute with the carrier"},
    "create_feed": {"url": "https://help.example/sitemap.xml", "collection": "help"},
    "change_feed": {"interval_minutes": 60},
    "create_webhook": {"url": "https://shop.example/hooks/recalld", "events": ["erasure.done"]},
    "change_webhook": {"paused": True},
    "open_review": {"size": 20},
    "give_verdict": {"verdict": "outdated", "note": "It is 30 days now."},
    "compare_with_original": {"source_id": SOURCE_ID, "text": "Refunds are paid within 30 days of a return."},
}

_WRITTEN = {
    "id": SOURCE_ID,
    "external_id": "refunds.md",
    "version": 1,
    "changed": True,
    "status": "ready",
    "error": None,
    "warnings": [],
    "state": "active",
    "chunks": 1,
    "sha256": sha256(POLICY),
}
_RESULT = {
    "chunk_id": CHUNK_ID,
    "source_id": SOURCE_ID,
    "external_id": "refunds.md",
    "collection": "help",
    "kind": "document",
    "version": 1,
    "title": "Refunds",
    "origin": None,
    "text": POLICY,
    "start": 0,
    "end": len(POLICY),
    "page": None,
    "heading": None,
    "turn": None,
    "basis": None,
    "occurred_at": "2026-03-03T09:30:00Z",
    "user_id": None,
    "case_id": None,
    "metadata": {},
    "similarity": 0.58,
    "score": 0.58,
}
ANSWERS: dict[str, dict[str, Any]] = {
    "add_source": _WRITTEN,
    "sync_sources": {"missing": [], "changed": ["refunds.md"], "withdrawn": ["winter-sale.md"]},
    "recall": {
        "recall_id": RECALL_ID,
        "embedder": "local/all-MiniLM-L6-v2",
        "context": f'<recalled id="{RECALL_ID}">\n{PREFACE} Today is Tuesday, 2026-03-03 (UTC).\n'
        f'<memory source="refunds.md" title="Refunds" version="1" date="2026-03-03">\n{POLICY}\n</memory>\n'
        "</recalled>",
        "degraded": False,
        "empty_reason": None,
        "results": [_RESULT],
        "quotes": [],
        "profile": [],
        "summary": [],
    },
}

JSON = "application/json"
ERRORS = {
    # Each status has a description of when it happens, and the code and detail of an example.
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
    """Add the examples and the error responses to the schema.

    drf-spectacular calls this as a postprocessing hook.
    """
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
