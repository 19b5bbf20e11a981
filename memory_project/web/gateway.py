"""From ASGI to a synchronous Django, with one hop to a thread and back.

Django's own ASGI handler starts a thread, and so a database connection, for each request. A general WSGI
adapter hops again for the body, the headers and each piece of the answer.
"""

import asyncio
import select
from contextlib import closing
from functools import partial

from django.core.exceptions import BadRequest
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.db import DEFAULT_DB_ALIAS, connections
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from uvicorn._types import ASGIReceiveCallable, ASGISendCallable, ASGISendEvent, HTTPScope, Scope

from memory_project.web.bodies import Body
from memory_project.web.threads import Threads
from tenants.api.problems import respond
from tenants.errors import Invalid, Problem


class Gateway:
    def __init__(self, *, threads: int) -> None:
        self._threads = Threads(threads)
        self._django = BaseHandler()
        self._django.load_middleware()

    async def __call__(self, scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["type"] != "http":
            return
        with closing(Body(dict(scope["headers"]))) as body:
            try:
                await body.fill(receive)
                loop = asyncio.get_running_loop()
                response = await self._threads.run(partial(self._answer, scope, body, send, loop))
            except Problem as problem:
                response = respond(problem)
        if isinstance(response, HttpResponse):
            if content := response.content:
                response["Content-Length"] = len(content)
            await send(_head(response))
            await send({"type": "http.response.body", "body": content})

    def _answer(
        self, scope: HTTPScope, body: Body, send: ASGISendCallable, loop: asyncio.AbstractEventLoop
    ) -> HttpResponseBase:
        """On a thread. A stream is sent from here, since it may be reading from this thread's connection."""
        try:
            request = ASGIRequest(scope, body.file)
        except (ValueError, LookupError, BadRequest):
            raise Invalid("The address or the Content-Type cannot be read.") from None
        request.META["CONTENT_LENGTH"] = str(body.size)  # a body sent in chunks declares none
        _trust_a_quiet_connection()
        with closing(self._django.get_response(request)) as response:
            if isinstance(response, StreamingHttpResponse):
                _stream(response, send, loop)
        return response


def _trust_a_quiet_connection() -> None:
    """Spare Django's health check its round trip. A server that has hung up leaves something to read."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection is not None and not database.connection.closed:
        socket = select.poll()
        socket.register(database.connection.fileno(), select.POLLIN)
        database.health_check_done = not socket.poll(0)


def _stream(response: StreamingHttpResponse, send: ASGISendCallable, loop: asyncio.AbstractEventLoop) -> None:
    async def sent(event: ASGISendEvent) -> None:
        await send(event)

    def put(event: ASGISendEvent) -> None:
        asyncio.run_coroutine_threadsafe(sent(event), loop).result()

    put(_head(response))
    for piece in response:
        put({"type": "http.response.body", "body": piece, "more_body": True})
    put({"type": "http.response.body", "body": b""})


def _head(response: HttpResponseBase) -> ASGISendEvent:
    cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    headers = [(name.encode(), value.encode("latin-1")) for name, value in (*response.items(), *cookies)]
    return {"type": "http.response.start", "status": response.status_code, "headers": headers}
