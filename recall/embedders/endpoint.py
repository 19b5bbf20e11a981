"""Send one request to an `/embeddings` route, and turn each kind of failure into one of our errors.

A provider's own message is never passed on or chained as a cause, because it can quote the key or the text.
"""

import base64
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Literal

import httpx2
import numpy as np

from recall.embedders.base import Embedded, Vectors, unit
from recall.embedders.errors import EmbedderError, EmbedderMisconfigured, EmbedderUnavailable
from recall.embedders.names import MAX_DIMENSIONS

if TYPE_CHECKING:  # Functions import it when they need it, which saves most processes 20 MB.
    import openai

_LONGEST_WAIT = 900.0
_BILLING = re.compile(r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded")
_DROPPED = (httpx2.ReadError, httpx2.RemoteProtocolError)
_TOO_LONG = re.compile(r"too (long|large|many tokens)|context (length|size)|maximum.{0,40}tokens", re.I)
# A 429 with these words asks for more than the rate limit ever allows at once, so waiting would not help.
_OVER_THE_LIMIT = re.compile(r"request (is )?too large|tokens must be reduced", re.I)


class Refused(EmbedderError):
    """The request failed in a way that one of its texts, or their number, may have caused."""

    def __init__(self, status: int | None, *, too_long: bool = False) -> None:
        how = "it dropped the connection" if status is None else f"HTTP {status}"
        super().__init__(how + (", too long for the model: lower ?window=" if too_long else ""))
        self.is_final = status is not None and 400 <= status < 500


class OverTheRateLimit(Refused):
    """The request alone holds more tokens than the account's rate limit allows."""

    def __init__(self) -> None:
        super().__init__(429, too_long=True)


class TimedOut(EmbedderUnavailable):
    pass


@dataclass(frozen=True, slots=True, kw_only=True)
class ProviderAddress:
    """A provider's address and key, with the names of the settings that hold them."""

    url_setting: str
    key_setting: str
    default_url: str = ""

    @property
    def url(self) -> str:
        return os.environ.get(self.url_setting, "").strip().rstrip("/") or self.default_url

    def checked_url(self) -> httpx2.URL:
        try:
            url = httpx2.URL(self.url)
        except httpx2.InvalidURL:
            url = httpx2.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise EmbedderMisconfigured(
                f"Set {self.url_setting} to the server's address, as http://host:port/v1."
            )
        return url

    def checked_key(self) -> str:
        key = os.environ.get(self.key_setting, "").strip()
        if not key and self.url == self.default_url:
            raise EmbedderMisconfigured(f"{self.key_setting} is not set.")
        if not (key.isascii() and key.isprintable()):
            raise EmbedderMisconfigured(f"{self.key_setting} holds a character that no key has.")
        return key or "none"  # If the SDK were given no key, it would send the key for OpenAI.


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    encoding: Literal["float", "base64"] = "float"
    extra_fields: Mapping[str, object] = field(default_factory=dict)


def connect(address: ProviderAddress) -> "tuple[openai.OpenAI, dict[str, str | openai.Omit]]":
    """Return a client for the address, and the headers that each of its requests must carry."""
    import openai

    url, key = address.checked_url(), address.checked_key()
    base = url.path.rstrip("/").removesuffix("/embeddings").removesuffix("/chat/completions")
    client = openai.OpenAI(
        api_key=key,
        # The SDK adds the route to the very end of its address, even after a query.
        base_url=url.copy_with(path=base, query=None),
        default_query=dict(url.params),
        # Azure takes the key in this form.
        default_headers={"api-key": key} if "api-version" in url.params else None,
        # The job queue does the retrying. Retrying here too would multiply the load on a struggling provider.
        max_retries=0,
    )
    return client, {} if address.key_setting == "OPENAI_API_KEY" else _without_openai_headers(key)


class Endpoint:
    def __init__(
        self, address: ProviderAddress, *, model: str, dialect: Dialect, dimensions: int | None
    ) -> None:
        self.address, self._model, self._dialect, self._dimensions = address, model, dialect, dimensions
        client, self._headers = connect(address)
        self._embeddings = client.embeddings

    def post(self, texts: Sequence[str], *, deadline: float) -> Embedded:
        import openai

        try:
            return self._read(self._send(texts, deadline=deadline), texts)
        except openai.APIStatusError as error:
            failure = self._explain(error.response)
        except (openai.APITimeoutError, httpx2.TimeoutException):
            failure = TimedOut("The embedder did not answer in time.")
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            failure = EmbedderUnavailable(
                f"The connection to the embedder failed ({self.address.url_setting})."
            )
            # The SDK wraps only the errors that occur before a reply begins.
            if isinstance(error.__cause__, _DROPPED):
                failure = Refused(None)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
            failure = EmbedderUnavailable(
                f"The embedder's reply is not a whole list of embeddings ({self.address.url_setting})."
            )
        raise failure

    def _send(self, texts: Sequence[str], *, deadline: float) -> Any:
        with self._embeddings.with_streaming_response.create(
            model=self._model,
            input=list(texts),
            encoding_format=self._dialect.encoding,
            extra_body=self._dialect.extra_fields,
            extra_headers=self._headers,
            timeout=max(0.01, deadline - time.monotonic()),
        ) as response:
            body = bytearray()
            for part in response.iter_bytes():
                # The timeout starts again with every read, so a reply that trickles would never meet it.
                if time.monotonic() > deadline:
                    raise TimedOut("The embedder did not answer in time.")
                body += part
        return json.loads(body)

    def _read(self, reply: Any, texts: Sequence[str]) -> Embedded:
        if reply.get("error"):  # Some gateways answer 200 even when the request failed.
            raise Refused(200)
        if len(reply["data"]) != len(texts):
            raise ValueError
        vectors = [_decode(item["embedding"]) for item in _in_order(reply["data"])]
        expected = self._dimensions or min(len(vectors[0]), MAX_DIMENSIONS)
        if wrong := [len(vector) for vector in vectors if len(vector) != expected]:
            raise EmbedderMisconfigured(
                f"Got {wrong[0]} dimensions where {expected} were expected. Check the model and "
                f"?dimensions= in RECALLD_EMBEDDER, and that {self.address.url_setting} serves that model."
            )
        used = (reply.get("usage") or {}).get("prompt_tokens")
        tokens = (
            used if isinstance(used, int) and 0 < used < 2**31 else sum(len(text) // 4 + 1 for text in texts)
        )
        return Embedded([unit(vector) for vector in vectors], tokens)

    def _explain(self, response: httpx2.Response) -> EmbedderError:
        status, address = response.status_code, self.address
        if status in (401, 403):
            return EmbedderMisconfigured(f"The key was refused (HTTP {status}). Check {address.key_setting}.")
        if status == 402 or (status == 429 and _BILLING.search(response.text)):
            return EmbedderMisconfigured(
                f"The account of {address.key_setting} is out of credit (HTTP {status})."
            )
        if status == 429 and _OVER_THE_LIMIT.search(response.text):
            return OverTheRateLimit()
        if status in (404, 405):
            return EmbedderMisconfigured(
                f"The embedder has no such model or route (HTTP {status}). "
                f"Check the model in RECALLD_EMBEDDER, and {address.url_setting}."
            )
        wait = retry_after(response.headers)
        if status in (400, 413, 422, 424) or (status == 500 and wait is None):
            return Refused(status, too_long=status == 413 or bool(_TOO_LONG.search(response.text)))
        return EmbedderUnavailable(f"The embedder answered HTTP {status}.", retry_after=wait)


def retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif (value := headers["retry-after"])[:1].isalpha():
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(value)
    except (KeyError, ValueError):
        return None
    return min(seconds, _LONGEST_WAIT) if seconds > 0 else None


def _in_order(items: list[Any]) -> list[Any]:
    """Put the items in the order of the texts.

    Some servers give no `index` and keep the order themselves. Gemini leaves out only an index of 0.
    """
    if all(item.get("index") is None for item in items):
        return items
    by_index = {item.get("index") or 0: item for item in items}
    return [by_index[index] for index in range(len(items))]


def _decode(embedding: Any) -> Vectors:
    if isinstance(embedding, str):
        vector = np.frombuffer(base64.b64decode(embedding), dtype="<f4")
    else:
        vector = np.array(embedding, dtype=np.float32)
    if vector.ndim != 1:
        raise ValueError
    return vector


def _without_openai_headers(key: str) -> "dict[str, str | openai.Omit]":
    """Cancel the OpenAI headers that the SDK reads from the environment and would send to any server."""
    import openai

    custom = [
        line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    ]
    names = ["OpenAI-Organization", "OpenAI-Project", *custom]
    omitted = {name: openai.Omit() for name in names if name and name.lower() != "authorization"}
    return {**omitted, "Authorization": f"Bearer {key}"}
