"""The checks that `recalld doctor` runs. Each check yields findings and changes nothing."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    check: str
    detail: str
    fix: str = ""


def ok(check: str, detail: str) -> Finding:
    return Finding("ok", check, detail)


def warning(check: str, detail: str, *, fix: str) -> Finding:
    return Finding("warning", check, detail, fix)


def error(check: str, detail: str, *, fix: str) -> Finding:
    return Finding("error", check, detail, fix)
