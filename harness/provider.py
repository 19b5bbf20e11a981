"""A stand-in for a hosted embedder, on loopback, with the limits and errors that providers document.

A text's vector is the sum of a random vector for each of its words, so texts that share words are close.
Each model draws its own, so a comparison across two models finds nothing.
"""

import base64
import json
import random
import threading
import time
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np
from numpy.typing import NDArray

KEY = "sk-loopback-4f9a1c77e2b0"
_PUNCTUATION = bytes.maketrans(b".,:;?!", b"      ")
OUTAGES = ("429", "500", "cut", "slow")
SERVER_ERROR_WORD, NOT_A_NUMBER_WORD, FORBIDDEN_WORD = "crashesthemodel", "comesoutasnan", "isnotallowed"
HANG_UP_WORD = "dropstheconnection"


@dataclass(frozen=True)
class Rules:
    dimensions: int
    texts: int = 2048
    text_tokens: int = 8192
    request_tokens: int = 300_000
    size_field: str | None = "dimensions"


MODELS = {
    "text-embedding-3-small": Rules(1536),
    "text-embedding-3-large": Rules(3072),
    "mistral-embed": Rules(1024, texts=512, request_tokens=16_384, size_field="output_dimension"),
    "self-hosted": Rules(384, texts=10, text_tokens=512, size_field=None),
}


@dataclass(frozen=True)
class Request:
    at: float
    headers: dict[str, str]
    body: dict[str, Any]


@dataclass
class Provider:
    url: str = ""
    latency: float = 0.0
    seconds_a_text: float = 0.0
    slow_seconds: float = 25.0
    retry_after: str = "1"
    script: deque[str] = field(default_factory=deque)
    """The faults for the next requests, one each.

    Later requests get `fault`, or one of `OUTAGES` at `fault_rate`.
    """
    fault: str | None = None
    fault_rate: float = 0.0
    spoiled_words_fail: bool = True
    requests: list[Request] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    chance: random.Random = field(default_factory=lambda: random.Random(0))

    @property
    def environment(self) -> dict[str, str]:
        """Return the environment variables that point every hosted provider at this server."""
        urls = ("OPENAI_BASE_URL", "MISTRAL_BASE_URL", "RECALLD_EMBEDDER_URL")
        keys = ("OPENAI_API_KEY", "MISTRAL_API_KEY", "RECALLD_EMBEDDER_KEY")
        return dict.fromkeys(urls, self.url) | dict.fromkeys(keys, KEY)

    @property
    def texts(self) -> list[str]:
        return [text for request in self.requests for text in request.body["input"]]

    def next_fault(self) -> str:
        drawn = self.chance.choice(OUTAGES) if self.chance.random() < self.fault_rate else "none"
        fault = self.script.popleft() if self.script else self.fault or drawn
        self.faults[fault] += 1
        return fault


class Failure(Exception):
    def __init__(self, status: int, code: str, message: str = "") -> None:
        self.status, self.body = status, {"error": {"message": message or code, "type": code, "code": code}}


def vector_of(text: str, *, model: str, dimensions: int) -> NDArray[np.float32]:
    salt = zlib.crc32(model.encode())
    words = text.encode().lower().translate(_PUNCTUATION).split() or [b""]
    seeds = np.array([zlib.crc32(word, salt) for word in words], dtype=np.int64)
    places = np.concatenate([seeds * 40503 >> 9, seeds * 1822519 >> 13])
    vector = np.bincount(places % dimensions, weights=(places >> 20 & 1) * 2 - 1, minlength=dimensions)
    return (vector + 0.001).astype(np.float32)


def _tokens(text: str) -> int:
    return len(text.encode()) // 4 + 1


def _checked_rules(body: dict[str, Any]) -> Rules:
    if (rules := MODELS.get(body["model"])) is None:
        raise Failure(404, "model_not_found")
    if set(body) - {"model", "input", "encoding_format", rules.size_field}:
        raise Failure(422 if rules.size_field else 400, "extra_forbidden")
    sizes = [_tokens(text) for text in body["input"]]
    if not sizes or not all(body["input"]) or len(sizes) > rules.texts:
        raise Failure(400, "invalid_input")
    if max(sizes) > rules.text_tokens:
        raise Failure(
            400, "invalid_request_error", f"The maximum context length is {rules.text_tokens} tokens"
        )
    if sum(sizes) > rules.request_tokens:
        raise Failure(400, "max_tokens_per_request")
    return rules


def _embed(provider: Provider, request: Request, fault: str) -> dict[str, Any]:
    body, texts = request.body, request.body["input"]
    if (given := request.headers.get("authorization")) != f"Bearer {KEY}":
        raise Failure(401, "invalid_api_key", f"Incorrect API key provided: {given}")
    if fault == "quota":
        raise Failure(429, "insufficient_quota")
    if fault.isdigit():
        raise Failure(int(fault), "rate_limit_exceeded" if fault == "429" else "server_error")
    rules = _checked_rules(body)
    spoiled = " ".join(texts) if provider.spoiled_words_fail else ""
    if SERVER_ERROR_WORD in spoiled or FORBIDDEN_WORD in spoiled:
        raise Failure(500 if SERVER_ERROR_WORD in spoiled else 400, "bad_input", f"Could not embed: {texts}")
    dimensions = body.get(rules.size_field or "", rules.dimensions) + (fault == "size")
    data = []
    for index, text in enumerate(texts):
        vector = vector_of(text, model=body["model"], dimensions=dimensions)
        if spoiled and NOT_A_NUMBER_WORD in text:
            vector[0] = np.nan
        packed = body.get("encoding_format") == "base64"
        embedding = base64.b64encode(vector.tobytes()).decode() if packed else vector.tolist()
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    data.reverse()  # Only `index` tells the client which vector belongs to which text.
    used = sum(map(_tokens, texts))
    provider.tokens += used
    return {"data": data[fault == "missing" :], "usage": {"prompt_tokens": used, "total_tokens": used}}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    provider: Provider


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # The client gave up waiting.
            super().handle()

    def do_POST(self) -> None:
        provider = self.server.provider
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(
            time.monotonic(), headers, json.loads(self.rfile.read(int(headers["content-length"])))
        )
        provider.requests.append(request)
        fault = provider.next_fault()
        work = provider.latency + provider.seconds_a_text * len(request.body["input"])
        time.sleep(provider.slow_seconds if fault == "slow" else work)
        if fault == "hang_up" or HANG_UP_WORD in " ".join(request.body["input"]):
            raise ConnectionAbortedError
        try:
            status, reply = 200, _embed(provider, request, fault)
        except Failure as failure:
            status, reply = failure.status, failure.body
        self._answer(
            status, b"<html>Welcome</html>" if fault == "html" else json.dumps(reply).encode(), fault
        )

    def _answer(self, status: int, body: bytes, fault: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 429:
            self.send_header("Retry-After", self.server.provider.retry_after)
        self.end_headers()
        if fault == "trickle":
            for byte in body:
                self.wfile.write(bytes([byte]))
                time.sleep(0.05)
        else:
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
        self.close_connection = fault == "cut"

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def running_provider() -> Iterator[Provider]:
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.provider = Provider(url=f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.provider
        finally:
            server.shutdown()
