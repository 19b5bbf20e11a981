"""Pass each ASGI request to a synchronous Django, with one hop to a thread and back.

Django's own ASGI handler starts a thread, and so a database connection, for each request. A general WSGI
adapter hops again for the body, the headers and each piece of the answer.
"""

import asyncio
import gc
import select
from contextlib import closing
from functools import partial

from django.core.exceptions import BadRequest
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.db import DEFAULT_DB_ALIAS, close_old_connections, connections
from django.http import FileResponse, HttpResponse, HttpResponseBase, StreamingHttpResponse
from uvicorn._types import ASGIReceiveCallable, ASGISendCallable, HTTPScope, Scope

from memory_project.server import logs
from memory_project.server.bodies import IN_MEMORY_BYTES, Body
from memory_project.server.replies import Reply
from memory_project.server.request_log import RequestLog
from memory_project.server.threads import Threads
from recalld_core.api.problems import respond
from recalld_core.errors import Invalid, Problem

WATCHERS = ("/healthz", "/metrics")
"""These routes have threads of their own, so that a process that is only busy is not taken for dead."""


class Gateway:
    def __init__(self, *, threads: int) -> None:
        self._threads, self._watchers_threads = Threads(threads), Threads(2)
        self._django = BaseHandler()
        self._django.load_middleware()

    async def __call__(self, scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["type"] != "http":
            return
        headers = dict(scope["headers"])
        visit = RequestLog(method=scope["method"], headers=headers)
        reply = Reply(receive, send, request_id=visit.id)
        threads = self._watchers_threads if scope["path"].startswith(WATCHERS) else self._threads
        with closing(Body(headers)) as body:
            try:
                await body.fill(receive)
                response = await threads.run(partial(self._answer, scope, body, visit, reply))
            except Problem as problem:
                response = respond(problem)
        if isinstance(response, HttpResponse):
            await reply.whole(response)
        elif isinstance(response, FileResponse):
            await reply.file(response)
        visit.end(status=response.status_code)
        if body.size > IN_MEMORY_BYTES:
            # Cycles hold what was parsed, and the collector goes by the number of objects, not their size.
            asyncio.get_running_loop().call_soon(gc.collect)

    def _answer(self, scope: HTTPScope, body: Body, visit: RequestLog, reply: Reply) -> HttpResponseBase:
        """Have Django answer the request. This runs on a request thread, and not on the event loop."""
        logs.request_id.set(visit.id)
        try:
            request = visit.request = ASGIRequest(scope, body.file)
        except (ValueError, LookupError, BadRequest):
            raise Invalid("The address or the Content-Type cannot be read.") from None
        request.META["CONTENT_LENGTH"] = str(body.size)  # a body sent in chunks declares none
        skip_needless_health_check()
        response = self._django.get_response(request)
        if body.size > IN_MEMORY_BYTES:
            connections.close_all()  # libpq keeps for good a buffer as large as the largest statement
        if isinstance(response, FileResponse):
            close_old_connections()  # closing the response would, but the file has yet to be sent
            return response
        with closing(response):
            if isinstance(response, StreamingHttpResponse):
                reply.stream(response)
        return response


def skip_needless_health_check() -> None:
    """Spare Django's health check its round trip. A server that has hung up leaves something to read."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection is not None and not database.connection.closed:
        socket = select.poll()
        socket.register(database.connection.fileno(), select.POLLIN)
        database.health_check_done = not socket.poll(0)
