"""Build and send HTTP requests, with authentication, idempotency keys, retries and paging."""

import json
import os
import random
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, Protocol, TypeAlias
from urllib.parse import quote
from uuid import UUID, uuid4

import httpx

from recalld_client.errors import Misconfigured, RecalldError, Unreachable, error_of
from recalld_client.flows import Download, Flow, Pause, T

DEFAULT_URL = "http://127.0.0.1:8000"
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 4.0
LONGEST_RETRY_AFTER = 60.0
"""This is the length of the server's rate window. A call that is told to wait for longer fails instead."""

Id: TypeAlias = str | UUID
"""This is an id that recalld assigned, rather than an id of the caller's."""


class Model(Protocol):
    """This protocol matches a pydantic model, such as a message of the openai SDK."""

    def model_dump(self, *, mode: Any, exclude_none: bool) -> dict[str, Any]: ...


Message: TypeAlias = Mapping[str, Any] | Model


def plain(value: Any) -> Any:
    """Convert a value that JSON has no type for into the form that the API takes."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
        return list(value)
    raise TypeError(f"A value of type {type(value).__name__} cannot be sent as JSON.")


def segment(id: Id) -> str:
    """Return an id for use in a path.

    It is validated, because an empty id or a slash would name another route.
    """
    try:
        return str(UUID(str(id)))
    except ValueError:
        raise ValueError(f"{id!r} is not an `id` that recalld gave: those are UUIDs.") from None


def pause_after(error: RecalldError, *, failures: int) -> float:
    if error.retry_after is not None:
        return error.retry_after
    return min(FIRST_PAUSE_SECONDS * 2.0 ** min(failures, 10), LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)


@dataclass(frozen=True, kw_only=True)
class Wire:
    url: str
    api_key: str = field(repr=False)
    timeout: float
    retries: int

    def call(self, method: str, path: str, fields: Mapping[str, Any] | None = None) -> Flow[Any]:
        """Call a route and return its JSON. `fields` are the query of a GET or DELETE, or else the body."""
        fields = dict(fields or {})
        headers = self._headers(method, fields.pop("idempotency_key", None))
        if method in ("GET", "DELETE"):
            request = self._request(method, path, headers=headers, params=_as_strings(fields))
        else:
            # ASCII escapes can carry a lone surrogate, which UTF-8 cannot.
            body = json.dumps(fields, default=plain)
            headers["Content-Type"] = "application/json"
            request = self._request(method, path, headers=headers, content=body)
        return self._json_of((yield from self._send(request)))

    def upload(self, path: str, *, name: str, content: bytes, fields: Mapping[str, Any]) -> Flow[Any]:
        fields = dict(fields)
        headers = self._headers("POST", fields.pop("idempotency_key", None))
        form = _as_strings(fields)
        request = self._request("POST", path, headers=headers, data=form, files={"file": (name, content)})
        request.read()  # The body is buffered, so that a retry can send it again.
        return self._json_of((yield from self._send(request)))

    def download(self, path: str, query: Mapping[str, Any], *, to: Path, media_type: str) -> Flow[Path]:
        """Save a response to a file. The file appears only once it is complete."""
        request = self._request("GET", path, headers=self._headers("GET", None), params=_as_strings(query))
        with TemporaryDirectory(dir=to.parent, prefix=".download-") as folder:
            draft = Path(folder, to.name)
            response = yield from self._send(Download(request, draft))
            if not response.headers.get("Content-Type", "").startswith(media_type):
                raise Misconfigured(f"What answers at {self.url} is not recalld: check the address.")
            return draft.replace(to)

    def _headers(self, method: str, idempotency_key: str | None) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {self.api_key}", "User-Agent": "recalld-client"}
        if method != "GET":
            headers["Idempotency-Key"] = quote(idempotency_key or str(uuid4()))
        return headers

    def _request(self, method: str, path: str, **parts: Any) -> httpx.Request:
        timeout = httpx.Timeout(self.timeout, connect=min(self.timeout, 5)).as_dict()
        return httpx.Request(method, self.url + path, extensions={"timeout": timeout}, **parts)

    def _send(self, request: httpx.Request | Download) -> Flow[httpx.Response]:
        """Send a request with retries.

        Every try has the same idempotency key, so the work happens only once.
        """
        failures = 0
        while True:
            try:
                return (yield from self._send_once(request))
            except RecalldError as error:
                seconds = pause_after(error, failures=failures)
                if not error.transient or failures >= self.retries or seconds > LONGEST_RETRY_AFTER:
                    raise
            failures += 1
            yield Pause(seconds)

    def _json_of(self, response: httpx.Response) -> Any:
        if response.status_code == httpx.codes.NO_CONTENT:
            return None
        try:
            return response.json()
        except ValueError:
            raise error_of(response, url=self.url) from None

    def _send_once(self, request: httpx.Request | Download) -> Flow[httpx.Response]:
        try:
            response: httpx.Response = yield request
        except httpx.TimeoutException as error:
            raise Unreachable(f"recalld at {self.url} did not answer in time.") from error
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise Unreachable(
                f"Could not reach recalld at {self.url} ({cause}): check that it is running at that address."
            ) from error
        if not response.is_success:
            raise error_of(response, url=self.url)
        return response


class Cursor(Generic[T]):
    """A cursor fetches the pages of a list, one after another."""

    def __init__(self, wire: Wire, path: str, query: Mapping[str, Any]) -> None:
        self._wire, self._path, self._query = wire, path, dict(query)
        self.more = True

    def fetch(self) -> Flow[list[T]]:
        page = yield from self._wire.call("GET", self._path, self._query)
        self.more = page["next"] is not None
        if self.more:
            # Only the cursor is taken from the link, because behind a proxy its host may not be safe to send
            # the key to.
            self._query["cursor"] = httpx.URL(page["next"]).params["cursor"]
        return list(page["results"])


def checked_url(given: str | None) -> str:
    text = (os.environ.get("RECALLD_URL") or DEFAULT_URL if given is None else given).strip()
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and not (url.query or url.userinfo or url.fragment):
            return str(url).rstrip("/").removesuffix("/v1")
    raise Misconfigured(f"The address of recalld must look like {DEFAULT_URL}, with no password or query.")


def checked_key(given: str | None) -> str:
    key = (os.environ.get("RECALLD_API_KEY", "") if given is None else given).strip()
    if not key:
        raise Misconfigured("There is no API key: pass api_key, or set RECALLD_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise Misconfigured("The API key holds a character that no key has: copy it again.")
    return key


def _as_strings(fields: Mapping[str, Any]) -> dict[str, str]:
    """Convert fields for a query string or a form. None is refused, because neither format has a null."""
    # If a `user_id` of None were dropped, the call would list every user's text, or share a file with
    # everyone.
    if unset := [name for name, value in fields.items() if value is None]:
        raise ValueError(f"{unset[0]} is None: give it a value, or leave it out.")
    values = json.loads(json.dumps(fields, default=plain))
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}
