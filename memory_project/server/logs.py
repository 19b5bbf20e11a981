"""Log lines that cannot hold a tenant's text, a query or a key.

Any exception's message may quote what it choked on, and so may any library's log line. So an exception is
told by its type and its frames, and a library's line by its wording with the values left out.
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
    "feedback",
    "memory_project",
    "recall",
    "recalld_core",
    "tenants",
    "transfer",
}
PLAIN_SPEAKERS = {"uvicorn", "django-q"}
"""Libraries whose finished sentences were read, and name only processes and tasks."""
WITHHELD = "[withheld]"
SERVER_TROUBLE = ("08", "28", "53", "57")
"""Postgres's classes of error about connections, roles, resources and shutdown. They quote no value."""

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_PLACEHOLDER = re.compile(r"%(\(\w+\))?[-#0 +]*[\d.]*[a-z]")


class Formatter(logging.Formatter):
    """One JSON object a line, or the same fields for a person to read. Pass more as `extra={"facts": {}}`."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname, "logger": record.name, "message": _message(record)}
        facts = {"pid": record.process, **getattr(record, "facts", {})}
        if current := request_id.get():
            facts.setdefault("request_id", current)
        if outage := getattr(record, "outage", None):  # it repeats for every request, so it gets no frames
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
        if record.name != "django.request" or record.exc_info:  # every 5xx has a line of ours already
            super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """Drop a line that cannot be written. Python would print it raw, with the exception in hand."""


def _message(record: logging.LogRecord) -> str:
    package = record.name.partition(".")[0]
    if package in OUR_PACKAGES:
        return record.getMessage()
    if record.name == "django.request":
        return "A request failed."
    if record.args:
        return _PLACEHOLDER.sub(WITHHELD, str(record.msg)).strip()
    if package in PLAIN_SPEAKERS and isinstance(record.msg, str) and "Traceback" not in record.msg:
        return record.msg.strip()
    return f"{WITHHELD} at {_short(record.pathname)}:{record.lineno}"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The exception, and then each that led to it."""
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
    """As much of an exception's message as is known to come from no caller."""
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
