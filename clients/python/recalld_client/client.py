"""Define the blocking client and the async client, which differ only in how they wait."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self, Unpack

import httpx

from recalld_client.conversation import AsyncConversation, Binding, Conversation
from recalld_client.flows import Awaiting, Blocking, Flow, operation
from recalld_client.operations import Operations
from recalld_client.recorder import Recorder, Unrecorded
from recalld_client.wire import Wire, checked_key, checked_url

# The certificates are cached, because loading them takes longer than many recalls.
_trusted_certificates = cache(httpx.create_ssl_context)


class _Client(Operations):
    _http: Any
    _http_class: Callable[..., Any]

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 60,
        retries: int = 3,
        on_error: Callable[[Unrecorded], object] | None = None,
        queue_size: int = 10_000,
        patience: float = 120,
        http_options: Mapping[str, Any] | None = None,
    ) -> None:
        """
        Args:
            url: By default `RECALLD_URL`, or else http://127.0.0.1:8000.
            api_key: By default `RECALLD_API_KEY`.
            timeout: Seconds that one try may wait for the server.
            retries: Further tries after no answer, a 429 or a 5xx.
            on_error: Is told of turns that could not be recorded in the background, often from its thread.
            queue_size: How many turns may wait in the background.
            patience: For how many seconds of an outage the background goes on trying.
            http_options: For httpx's client, such as `verify` or `proxy`.
        """
        self._wire = Wire(
            url=checked_url(url), api_key=checked_key(api_key), timeout=timeout, retries=retries
        )
        http_options = {"verify": _trusted_certificates(), **(http_options or {})}
        self._http = self._http_class(**http_options)
        self._recorder = Recorder(
            self._wire, http_options=http_options, size=queue_size, patience=patience, on_error=on_error
        )

    def with_options(self, *, timeout: float | None = None, retries: int | None = None) -> Self:
        """Return a client with other options, which shares this client's connections and queue."""
        view = copy(self)
        view._wire = replace(
            self._wire,
            timeout=self._wire.timeout if timeout is None else timeout,
            retries=self._wire.retries if retries is None else retries,
        )
        return view

    @operation
    def flush(self, timeout: float | None = None) -> Flow[bool]:
        """Wait until every background turn is stored or reported. Return False if the time ran out."""
        return bool((yield partial(self._recorder.flush, timeout)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._wire.url!r})"


class Recalld(_Client, Blocking):
    """This is the blocking client. Make one for the whole process, since threads may share it."""

    _http_class = httpx.Client

    def conversation(self, **binding: Unpack[Binding]) -> Conversation:
        """Start a conversation, which recalls and records for one user or case in one session."""
        return Conversation(self._http, self._wire, self._recorder, binding)

    def close(self, *, patience: float | None = None) -> None:
        """Flush the queue and close the connections. `patience` limits the wait for a server that is down."""
        self._recorder.close(patience)
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncRecalld(_Client, Awaiting):
    """This client has the same methods as `Recalld`, as coroutines. Read its lists with `async for`."""

    _http_class = httpx.AsyncClient

    def conversation(self, **binding: Unpack[Binding]) -> AsyncConversation:
        """Start a conversation, which recalls and records for one user or case in one session."""
        return AsyncConversation(self._http, self._wire, self._recorder, binding)

    async def close(self, *, patience: float | None = None) -> None:
        """Flush the queue and close the connections. `patience` limits the wait for a server that is down."""
        await self._take(partial(self._recorder.close, patience))
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
