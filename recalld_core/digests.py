"""Digests that anyone can compute again: SHA-256 over RFC 8785 canonical JSON."""

import hashlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any
from uuid import UUID

import rfc8785

LARGEST_EXACT_NUMBER = 2**53 - 1


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def new_salt() -> str:
    """Return a random salt for an erasable row.

    Once the row is erased, nobody can test a guess against its digest.
    """
    return secrets.token_hex(16)


def digest(fields: Mapping[str, Any]) -> str:
    return hashlib.sha256(_canonical(fields).encode()).hexdigest()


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


def _canonical(value: Any) -> str:
    """Return the same text as `rfc8785.dumps(as_json(value))` in under half the time, by handling common
    cases here.
    """
    kind = type(value)
    if kind is str:
        return encode_basestring(value)
    if value is None:
        return "null"
    if (kind is int or kind is float) and (1e-4 <= abs(value) <= LARGEST_EXACT_NUMBER or not value):
        return repr(value or 0).removesuffix(".0")  # In this range Python writes numbers as JavaScript does.
    if kind is dict and "".join(value).isascii():  # ASCII keys sort as they do in UTF-16.
        members = [f"{encode_basestring(key)}:{_canonical(value[key])}" for key in sorted(value)]
        return f"{{{','.join(members)}}}"
    if kind is list or kind is tuple:
        return f"[{','.join(map(_canonical, value))}]"
    if kind is UUID:
        return f'"{value}"'
    return rfc8785.dumps(as_json(value)).decode()
