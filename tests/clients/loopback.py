"""Small servers on the loopback address: a gate in front of recalld that can misbehave, and a chat model."""

import json
import threading
from collections import deque
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOSE_THE_ANSWER = "lose the answer"


def secret_of(api):
    return api.headers["Authorization"].removeprefix("Bearer ")


@contextmanager
def serving(responder):
    """`responder.respond(request, body)` gives a status, headers and content, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            answer = responder.respond(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            if answer:
                status, headers, content = answer
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PATCH = do_DELETE = handle_any  # noqa: N815

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        responder.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield responder
        finally:
            server.shutdown()


class Gate:
    """Passes requests on to recalld, but for one `fault` each, and only while it is `open`."""

    def __init__(self, behind):
        self.behind = behind.removeprefix("http://")
        self.faults = deque()
        self.requests = []
        self.open = threading.Event()
        self.open.set()

    def respond(self, request, body):
        self.requests.append(request)
        self.open.wait()
        fault = self.faults.popleft() if self.faults else None
        if isinstance(fault, tuple):
            return fault
        connection = HTTPConnection(self.behind)
        connection.request(request.command, request.path, body, {**request.headers, "Host": self.behind})
        response = connection.getresponse()
        answer = response.status, {"Content-Type": response.headers.get("Content-Type", "")}, response.read()
        connection.close()
        return None if fault == LOSE_THE_ANSWER else answer


class Model:
    """OpenAI's chat completions. It gives its `replies` in turn: a text, a call of a tool, or a status."""

    def __init__(self):
        self.replies = deque()
        self.prompts = []
        self.breaks_off = False

    def respond(self, request, body):
        asked = json.loads(body)
        self.prompts.append(asked["messages"])
        reply = self.replies.popleft() if self.replies else "I see."
        if isinstance(reply, int):
            return reply, {"Content-Type": "application/json"}, b'{"error": {"message": "It failed."}}'
        if isinstance(reply, str):
            message, finish = {"content": reply}, "stop"
        else:
            message, finish = (
                {"tool_calls": [{"id": "call_1", "type": "function", "function": reply}]},
                "tool_calls",
            )
        if not asked.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
            return 200, {"Content-Type": "application/json"}, _json("chat.completion", [choice])
        choices = [[{"index": 0, "delta": delta}] for delta in _deltas(reply)]
        if not self.breaks_off:
            choices += [[{"index": 0, "delta": {}, "finish_reason": finish}], []]
        events = [_json("chat.completion.chunk", each) for each in choices] + [b"[DONE]"] * (
            not self.breaks_off
        )
        return 200, {"Content-Type": "text/event-stream"}, b"".join(b"data: %b\n\n" % each for each in events)


def _deltas(reply):
    yield {"role": "assistant"}
    if isinstance(reply, str):
        yield from ({"content": reply[at : at + 3]} for at in range(0, len(reply), 3))
        return
    yield {
        "tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": {"name": reply["name"]}}]
    }
    for character in reply["arguments"]:
        yield {"tool_calls": [{"index": 0, "function": {"arguments": character}}]}


def _json(kind, choices):
    return json.dumps({"id": "c1", "object": kind, "created": 1, "model": "m", "choices": choices}).encode()
