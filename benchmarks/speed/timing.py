"""Recalls timed from both ends, by a client that adds as little as it can."""

import json
import re
import socket
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

import click

from harness.service import Client, RequestFailed

TOP_K = 10
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_STAGE = re.compile(rb"(\w+);dur=([\d.]+)")


@dataclass(frozen=True)
class Spread:
    """In milliseconds."""

    median: float
    p95: float
    p99: float

    @classmethod
    def of(cls, milliseconds: Iterable[float]) -> Self:
        cuts = statistics.quantiles(milliseconds, n=100, method="inclusive")
        return cls(cuts[49], cuts[94], cuts[98])

    def __str__(self) -> str:
        return f"median {self.median:.1f} ms, p95 {self.p95:.1f} ms, p99 {self.p99:.1f} ms"


@dataclass(frozen=True)
class Timed:
    answer: Any
    milliseconds: float
    """From before the request is encoded until the answer is decoded."""
    stages: Mapping[str, float]
    """The server's own account, from `Server-Timing`."""


class Line(socket.socket):
    """One kept-alive connection. http.client sends a request in two packets, and reads headers as e-mail."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        address = urlsplit(client.url)
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.settimeout(60)
        self.connect((address.hostname, address.port))
        self._headers = (
            f"Host: {address.netloc}\r\nAuthorization: Bearer {client.api_key}\r\n"
            "Content-Type: application/json\r\n"
        )

    def recall(self, query: str, *, user_id: str | None) -> Timed:
        """With no floor: an empty answer has less to measure, render and record, and would flatter."""
        timed = self.post("/v1/recall", {"query": query, "user_id": user_id, "top_k": TOP_K, "threshold": -1})
        if len(timed.answer["results"]) < TOP_K or timed.answer["degraded"]:
            raise click.ClickException("A recall came back short or degraded, so its time means nothing.")
        return timed

    def post(self, path: str, fields: object) -> Timed:
        began = time.perf_counter()
        sent = json.dumps(fields)
        self.sendall(
            f"POST {path} HTTP/1.1\r\n{self._headers}Content-Length: {len(sent)}\r\n\r\n{sent}".encode()
        )
        head, body = self._response()
        if (status := int(head.split(maxsplit=2)[1])) >= 400:
            raise RequestFailed(status, body.decode())
        answer, elapsed = json.loads(body), time.perf_counter() - began
        return Timed(answer, 1000 * elapsed, {name.decode(): float(ms) for name, ms in _STAGE.findall(head)})

    def _response(self) -> tuple[bytes, bytes]:
        received = b""
        while piece := self.recv(1 << 16):
            received += piece
            head, ended, body = received.partition(b"\r\n\r\n")
            if ended and (length := _LENGTH.search(head)) and len(body) == int(length[1]):
                return head, body
        raise ConnectionError("The server hung up.")


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def report(what: str, figure: object) -> None:
    click.echo(f"{what:<44}{figure}")
