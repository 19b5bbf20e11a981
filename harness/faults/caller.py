"""Send a request as a careful client does, retrying with the same idempotency key until it is answered."""

import time
import uuid
from collections import Counter
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import httpx

PAUSE_SECONDS = 0.2
TIMEOUT_SECONDS = 120


class Unanswered(Exception):
    """The request may or may not have taken effect."""


class WrongAnswer(Exception):
    pass


@dataclass
class Caller:
    client: httpx.Client
    setbacks: Counter[str] = field(default_factory=Counter)
    """Counts the requests by the way in which their first attempt failed."""

    def send(self, method: str, path: str, *, only_once: bool = False, **content: Any) -> Any:
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        deadline, first = time.monotonic() + TIMEOUT_SECONDS, True
        while time.monotonic() < deadline:
            try:
                response = self.client.request(method, path, headers=headers, **content)
            except httpx.TransportError:
                setback = "cut off"
            else:
                if response.is_success:
                    return response.json() if response.content else None
                if response.status_code != HTTPStatus.SERVICE_UNAVAILABLE:
                    raise WrongAnswer(f"{method} {path} answered {response.status_code}: {response.text}")
                setback = "answered 503"
            self.setbacks[setback] += first
            if only_once:
                raise Unanswered
            first = False
            time.sleep(PAUSE_SECONDS)
        raise WrongAnswer(f"{method} {path} had no answer for {TIMEOUT_SECONDS} seconds.")

    def post(self, path: str, **body: Any) -> Any:
        return self.send("POST", path, json=body)
