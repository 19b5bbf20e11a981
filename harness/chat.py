"""A stand-in for a chat model, on loopback. A function writes its replies, and a script makes it fail."""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

KEY = "sk-loopback-chat-7d31b9"
BAD_REPLIES = ("malformed", "empty", "refusal", "cut_off", "html", "400")
OUTAGES = ("429", "500", "hang_up")


@dataclass
class Chat:
    url: str = ""
    write: Callable[[dict[str, Any]], object] = lambda data: {"facts": []}
    """Is given the data of a request, and returns the reply as text or as JSON."""
    script: deque[str] = field(default_factory=deque)
    """The faults for the next requests, one each. Later requests get what `fault` returns."""
    fault: Callable[[], str] = lambda: "none"
    unknown_options: frozenset[str] = frozenset()
    requests: list[dict[str, Any]] = field(default_factory=list)

    @property
    def environment(self) -> dict[str, str]:
        return {"RECALLD_CHAT_URL": self.url, "RECALLD_CHAT_KEY": KEY}

    @property
    def shown(self) -> list[dict[str, Any]]:
        return [json.loads(request["messages"][-1]["content"]) for request in self.requests]


class _Server(ThreadingHTTPServer):
    chat: Chat


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # The client was killed, or the script hangs up.
            super().handle()

    def do_POST(self) -> None:
        chat, request = self.server.chat, json.loads(self.rfile.read(int(self.headers["content-length"])))
        if (given := self.headers["authorization"]) != f"Bearer {KEY}":
            return self._answer(401, {"error": {"message": f"Incorrect API key provided: {given}"}})
        if unknown := chat.unknown_options & request.keys():
            instead = " Use max_completion_tokens." if min(unknown) == "max_tokens" else ""
            return self._answer(400, {"error": {"message": f"Unsupported: {min(unknown)}.{instead}"}})
        chat.requests.append(request)
        fault = chat.script.popleft() if chat.script else chat.fault()
        if fault == "hang_up":
            raise ConnectionAbortedError
        if fault.isdigit():
            return self._answer(int(fault), {"error": {"message": f"Could not read {request['messages']}"}})
        reply = chat.write(json.loads(request["messages"][-1]["content"]))
        text = reply if isinstance(reply, str) else json.dumps(reply)
        spoiled = {"malformed": text[:-2], "empty": "", "refusal": None}
        message = {"content": spoiled.get(fault, text), "refusal": "No." if fault == "refusal" else None}
        choice = {"message": message, "finish_reason": "length" if fault == "cut_off" else "stop"}
        return self._answer(200, "<html>Welcome</html>" if fault == "html" else {"choices": [choice]})

    def _answer(self, status: int, reply: object) -> None:
        body = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def running_chat() -> Iterator[Chat]:
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.chat = Chat(url=f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.chat
        finally:
            server.shutdown()
