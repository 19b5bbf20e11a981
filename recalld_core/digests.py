"""Digests that anyone can compute again: SHA-256 over RFC 8785 canonical JSON."""

import hashlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec
import rfc8785

LARGEST_EXACT_NUMBER = 2**53 - 1
_WRITTEN_ALIKE = frozenset((str, bool, type(None), UUID))


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def new_salt() -> str:
    """Return a random salt for an erasable row.

    Once the row is erased, nobody can test a guess against its digest.
    """
    return secrets.token_hex(16)


def digest(fields: Mapping[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(_canonical(fields), order="sorted")).hexdigest()


def as_json(value: Any) -> Any:
    """Return the value as JSON, with times and ids as strings that stay the same when stored in Postgres."""
    match value:
        case str() | bool() | None:
            return value
        case UUID():
            return str(value)
        case datetime():
            return value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        case int() | float() if abs(value) > LARGEST_EXACT_NUMBER:
            # RFC 8785 has no such integers, and jsonb gives 1e300 back as one.
            return str(int(Decimal(repr(value))))
        case Mapping():
            return {key: as_json(item) for key, item in value.items()}
        case list() | tuple():
            return [as_json(item) for item in value]
    return value


def _canonical(value: Any) -> Any:
    """Return a value that msgspec writes as `rfc8785.dumps(as_json(value))` would, but much sooner."""
    kind = type(value)
    if (kind is float or kind is int) and (1e-4 <= abs(value) <= LARGEST_EXACT_NUMBER or not value):
        return value if value % 1 else int(value)  # In this range a number is written as in JavaScript.
    if kind in _WRITTEN_ALIKE:
        return value
    if kind is dict and "".join(value).isascii():  # ASCII keys sort as they do in UTF-16.
        return {key: _canonical(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return list(map(_canonical, value))
    return msgspec.Raw(rfc8785.dumps(as_json(value)))
