"""Small servers on the loopback address: a gate in front of recalld that can misbehave, and a chat model."""

import json
import threading
from collections import deque
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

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
    """A model behind chat completions, the Responses API and Anthropic's messages.

    It gives its `replies` in turn. Each is a text, a call of a tool, a status, or a list of events to stream.
    """

    def __init__(self):
        self.replies = deque()
        self.prompts = []
        self.breaks_off = False

    def respond(self, request, body):
        if request.command != "POST":
            return 404, {}, b""
        asked, path = json.loads(body), request.path.partition("?")[0]
        self.prompts.append(asked.get("messages") or asked.get("input"))
        reply = self.replies.popleft() if self.replies else "I see."
        if isinstance(reply, int):
            return reply, {"Content-Type": "application/json"}, b'{"error": {"message": "It failed."}}'
        if isinstance(reply, list):
            events = reply
        else:
            whole, events = {"responses": _response, "messages": _message}.get(
                path.split("/")[-1], _completion
            )(reply)
            if not asked.get("stream"):
                return 200, {"Content-Type": "application/json"}, json.dumps(whole).encode()
        lines = list(map(_sent, events))
        headers = {"Content-Type": "text/event-stream", "Content-Length": str(sum(map(len, lines)))}
        return 200, headers, b"".join(lines[: len(lines) // 2] if self.breaks_off else lines)


def chunk(delta, **choice):
    return _chat("chat.completion.chunk", [{"index": 0, "delta": delta, **choice}])


def _sent(event):
    if event == "[DONE]":
        return b"data: [DONE]\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def _pieces(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


def _chat(kind, choices):
    return {"id": "c1", "object": kind, "created": 1, "model": "m", "choices": choices}


def _completion(reply):
    if isinstance(reply, str):
        message, finish = {"content": reply}, "stop"
        deltas = [{"content": piece} for piece in _pieces(reply)]
    else:
        call = {"id": "call_1", "type": "function", "function": reply}
        message, finish = {"tool_calls": [call]}, "tool_calls"
        calls = [call | {"function": {"name": reply["name"]}}]
        calls += [{"function": {"arguments": piece}} for piece in _pieces(reply["arguments"])]
        deltas = [{"tool_calls": [{"index": 0, **each}]} for each in calls]
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    ending = [chunk({}, finish_reason=finish), _chat("chat.completion.chunk", []), "[DONE]"]
    return _chat("chat.completion", [choice]), [*map(chunk, [{"role": "assistant"}, *deltas]), *ending]


def _response(reply):
    place = {"item_id": f"item_{uuid4().hex}", "output_index": 0}
    if isinstance(reply, str):
        part = {"type": "output_text", "text": reply, "annotations": []}
        item, empty = {"type": "message", "role": "assistant", "content": [part]}, {"content": []}
        steps = [{"type": "response.content_part.added", "part": part | {"text": ""}}]
        steps += [{"type": "response.output_text.delta", "delta": piece} for piece in _pieces(reply)]
    else:
        item, empty = {"type": "function_call", "call_id": "call_1", **reply}, {"arguments": ""}
        steps = [{"type": "response.function_call_arguments.delta", "delta": reply["arguments"]}]
    item |= {"id": place["item_id"], "status": "completed"}
    whole = {"id": "r1", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    whole["output"] = [item]
    events = [
        {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item | empty},
        *(step | place | {"content_index": 0, "logprobs": []} for step in steps),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _message(reply):
    if isinstance(reply, str):
        block, empty, stop = {"type": "text", "text": reply}, {"text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(reply)]
    else:
        block = {"type": "tool_use", "id": "call_1", "name": reply["name"]}
        block["input"], empty, stop = json.loads(reply["arguments"]), {"input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": it} for it in _pieces(reply["arguments"])]
    usage = {"input_tokens": 1, "output_tokens": 1}
    start = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    return start | {"content": [block], "stop_reason": stop}, [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
