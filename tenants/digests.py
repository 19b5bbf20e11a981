"""Digests that anyone can compute again: SHA-256 over RFC 8785 canonical JSON."""

import hashlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import rfc8785

LARGEST_EXACT_NUMBER = 2**53 - 1


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def new_salt() -> str:
    """Kept in the erasable row: once that is gone, its digest confirms no guess at what it held."""
    return secrets.token_hex(16)


def digest(fields: Mapping[str, Any]) -> str:
    return hashlib.sha256(rfc8785.dumps(as_json(fields))).hexdigest()


def as_json(value: Any) -> Any:
    """Times and ids as strings, in a form that is the same before and after a stay in Postgres."""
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
