"""One request, sent as the plainest client sends it: all of the body, and only then a look at the answer."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from typing import Any

from harness.service import Client

MEGABYTE = 2**20


@dataclass(frozen=True)
class Call:
    path: str
    pieces: Sequence[bytes] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    chunked: bool = False

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))


@dataclass(frozen=True)
class Outcome:
    status: int
    """0 when the server hung up."""
    seconds: float
    content: bytes = b""
    retry_after: str | None = None

    @property
    def json(self) -> Any:
        return json.loads(self.content)


def post(path: str, **body: object) -> Call:
    return Call(path, [json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()])


def spaces(count: int) -> Iterator[bytes]:
    """One megabyte over and over, so that a huge body costs the sender no memory."""
    whole, rest = divmod(count, MEGABYTE)
    yield from [b" " * MEGABYTE] * whole
    yield b" " * rest


def send(client: Client, call: Call) -> Outcome:
    headers = {
        "Authorization": f"Bearer {client.api_key}",
        "Content-Type": "application/json",
        **call.headers,
    }
    if call.pieces and not call.chunked:
        headers["Content-Length"] = str(call.size)
    started = time.perf_counter()
    with closing(HTTPConnection(client.url.removeprefix("http://"), timeout=300)) as connection:
        try:
            connection.request("POST" if call.pieces else "GET", call.path, call.pieces or None, headers)
            response = connection.getresponse()
            content = response.read()
        except ConnectionError:
            return Outcome(0, time.perf_counter() - started)
    return Outcome(response.status, time.perf_counter() - started, content, response.getheader("Retry-After"))
