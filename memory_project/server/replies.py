"""Send Django's response to the client."""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from django.http import FileResponse, HttpResponse, HttpResponseBase, StreamingHttpResponse
from uvicorn._types import ASGIReceiveCallable, ASGISendCallable, ASGISendEvent

from memory_project.server.bodies import SILENCE_SECONDS

FILE_PIECE_BYTES = 2**18


class Reply:
    def __init__(self, receive: ASGIReceiveCallable, send: ASGISendCallable, *, request_id: str) -> None:
        self._receive, self._send, self._request_id = receive, send, request_id
        self._loop = asyncio.get_running_loop()
        self._hung_up: asyncio.Future[Any] | None = None

    async def whole(self, response: HttpResponse) -> None:
        if content := response.content:
            response["Content-Length"] = len(content)
        await self._send(self._head(response))
        await self._send({"type": "http.response.body", "body": content})

    async def file(self, response: FileResponse) -> None:
        """Send a file from the event loop.

        Anyone may ask for a static file and then not read it, so sending one must not occupy a thread.
        """
        response.block_size = FILE_PIECE_BYTES
        with closing(response):
            for event in self._events(response):
                if not await self._delivered(event):
                    return

    def stream(self, response: StreamingHttpResponse) -> None:
        """Send a streaming response piece by piece.

        Call this on the request's thread, because the response may read from that thread's database
        connection.
        """
        for event in self._events(response):
            if not asyncio.run_coroutine_threadsafe(self._delivered(event), self._loop).result():
                return

    def _events(self, response: StreamingHttpResponse) -> Iterator[ASGISendEvent]:
        yield self._head(response)
        for piece in response:
            yield {"type": "http.response.body", "body": piece, "more_body": True}
        yield {"type": "http.response.body", "body": b""}

    async def _delivered(self, event: ASGISendEvent) -> bool:
        """Send one event. Return False if the client has disconnected or has stopped reading."""
        self._hung_up = self._hung_up or asyncio.ensure_future(self._receive())  # the body has been received
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                await self._send(event)
        except TimeoutError:
            return False
        await asyncio.sleep(0)  # sending to a quick reader never waits, and other requests need the loop
        return not self._hung_up.done()

    def _head(self, response: HttpResponseBase) -> ASGISendEvent:
        cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
        named = (*response.items(), *cookies, ("X-Request-ID", self._request_id))
        headers = [(name.encode(), value.encode("latin-1")) for name, value in named]
        return {"type": "http.response.start", "status": response.status_code, "headers": headers}
