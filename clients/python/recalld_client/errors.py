"""The client raises these errors. Each message is one sentence that names the cause."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import ClassVar

import httpx

PROBLEM_JSON = "application/problem+json"


class RecalldError(Exception):
    transient: ClassVar[bool] = False
    """This is true if the same request may succeed later."""
    retry_after: float | None = None
    """The server asked the client to wait for this many seconds."""


class Misconfigured(RecalldError):
    """The key is missing, or the address is not that of recalld."""


class Unreachable(RecalldError):
    """No answer came. A write may still have been stored: its idempotency key makes resending safe."""

    transient = True


class NotQueued(RecalldError):
    """A turn could not join the background queue."""


class ApiError(RecalldError):
    """The server refused the request.

    The error has a `status`, a stable `code`, a `detail` and field `errors`.
    """

    def __init__(
        self,
        detail: str,
        *,
        status: int = 0,
        code: str = "",
        errors: Mapping[str, Sequence[str]] | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail, self.status, self.code = detail, status, code
        self.errors = errors or {}
        self.retry_after = retry_after


class Invalid(ApiError):
    """The request is not valid (HTTP 400)."""


class Unauthorized(ApiError):
    """The key is unknown or revoked (HTTP 401)."""


class Forbidden(ApiError):
    """The key's role or grants do not allow the request (HTTP 403)."""


class NotFound(ApiError):
    """The object does not exist, or the key may not see it (HTTP 404)."""


class Conflict(ApiError):
    """The request conflicts with what is stored (HTTP 409)."""


class TooLarge(ApiError):
    """The request exceeds a size limit (HTTP 413)."""


class RateLimited(ApiError):
    """Too many requests were sent (HTTP 429)."""

    transient = True


class ServerError(ApiError):
    """recalld, or a proxy in front of it, failed (HTTP 5xx)."""

    transient = True


_BY_STATUS: dict[int, type[ApiError]] = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: TooLarge,
    429: RateLimited,
}
_FROM_A_PROXY = (413, 429, 500, 502, 503, 504)


def error_of(response: httpx.Response, *, url: str) -> RecalldError:
    status = response.status_code
    kind = ServerError if response.is_server_error else _BY_STATUS.get(status, ApiError)
    wait = _seconds(response.headers.get("Retry-After", ""))
    if response.headers.get("Content-Type", "").startswith(PROBLEM_JSON):
        with suppress(ValueError, KeyError, TypeError):
            problem = response.json()
            return kind(
                problem["detail"],
                status=status,
                code=problem["code"],
                errors=problem["errors"],
                retry_after=wait,
            )
    if status in _FROM_A_PROXY:
        detail = f"The server in front of recalld at {url} answered {status} {response.reason_phrase}."
        return kind(detail, status=status, code="proxy", retry_after=wait)
    if response.has_redirect_location:
        return Misconfigured(f"{url} redirects to {response.headers['Location']}: give the final address.")
    return Misconfigured(f"What answers at {url} is not recalld (HTTP {status}): check the address.")


def _seconds(retry_after: str) -> float | None:
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return max(0.0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError):
        return None
