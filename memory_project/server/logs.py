"""Format log lines so that they cannot hold a tenant's text, a query or a key.

An exception's message or a library's log line may quote the input that caused it. So an exception is logged
as its type and stack frames, and a library's line is logged with its values left out.
"""

import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import psycopg

from recall.embedders import EmbedderError

OUR_PACKAGES = {
    "audit",
    "console",
    "distil",
    "feedback",
    "integrations",
    "memory_project",
    "recall",
    "recalld_core",
    "tenants",
    "transfer",
}
SAFE_LIBRARIES = {"uvicorn", "django-q"}
"""The messages of these libraries are logged whole. They were reviewed, and name only processes and tasks."""
WITHHELD = "[withheld]"
SERVER_TROUBLE = ("08", "28", "53", "57")
"""Postgres's classes of error about connections, roles, resources and shutdown. They quote no value."""

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_PLACEHOLDER = re.compile(r"%(\(\w+\))?[-#0 +]*[\d.]*[a-z]")


class Formatter(logging.Formatter):
    """Formats a record as one line of JSON, or as text for a person.

    Add fields with `extra={"facts": {...}}`.
    """

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname, "logger": record.name, "message": _message(record)}
        facts = {"pid": record.process, **getattr(record, "facts", {})}
        if current := request_id.get():
            facts.setdefault("request_id", current)
        # An outage repeats for every request, so it is logged without frames.
        if outage := getattr(record, "outage", None):
            facts["cause"] = f"{type(outage).__name__}: {_harmless_cause(outage)}"
        errors = [_described(error) for error in _chain(record.exc_info[1] if record.exc_info else None)]
        if self._as_json:
            return json.dumps({**head, **facts, **({"errors": errors} if errors else {})}, default=str)
        lines = [" ".join([*head.values(), *(f"{name}={value}" for name, value in facts.items())])]
        for error in errors:
            frames = error.pop("frames")
            lines += ["  " + " ".join(map(str, error.values())), *(f"    {frame}" for frame in frames)]
        return "\n".join(lines)


class Handler(logging.StreamHandler):  # type: ignore[type-arg]
    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "django.request" or record.exc_info:  # We already log our own line for every 5xx.
            super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """Drop a line that cannot be written.

        Python would otherwise print it unfiltered, with the current exception.
        """


def _message(record: logging.LogRecord) -> str:
    package = record.name.partition(".")[0]
    if package in OUR_PACKAGES:
        return record.getMessage()
    if record.name == "django.request":
        return "A request failed."
    if record.args:
        return _PLACEHOLDER.sub(WITHHELD, str(record.msg)).strip()
    if package in SAFE_LIBRARIES and isinstance(record.msg, str) and "Traceback" not in record.msg:
        return record.msg.strip()
    return f"{WITHHELD} at {_short(record.pathname)}:{record.lineno}"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the exception, and then each exception that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _described(error: BaseException) -> dict[str, Any]:
    frames = [
        f"{_short(frame.f_code.co_filename)}:{line} {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    kind = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    cause = _harmless_cause(error)
    return {"type": kind, **({"cause": cause} if cause else {}), "frames": frames}


def _harmless_cause(error: BaseException) -> str:
    """Return the part of an exception's message that is known to hold nothing that a caller sent."""
    match error:
        case EmbedderError():
            return str(error)
        case psycopg.OperationalError() if not error.sqlstate or error.sqlstate.startswith(SERVER_TROUBLE):
            return str(error).partition("\n")[0]
        case psycopg.Error():
            names = (error.sqlstate, error.diag.table_name, error.diag.constraint_name)
            return " ".join(filter(None, names))
        case OSError(errno=int(number)):
            return os.strerror(number)
    return ""


def _short(path: str) -> str:
    roots = [root for root in sys.path if root and path.startswith(root + os.sep)]
    return path.removeprefix(max(roots, key=len) + os.sep) if roots else path
