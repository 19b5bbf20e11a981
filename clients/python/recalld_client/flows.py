"""Let the client's logic be written once, and run either blocking or awaited.

A flow is a generator that does no I/O. It yields each step to be taken, and gets back the step's result or
its exception. `Blocking` and `Awaiting` take the steps. `@operation` turns a method that returns a flow into
a plain method on a `Blocking` class, and into a coroutine on an `Awaiting` class.
"""

import time
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import aclosing, closing
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeAlias, TypeVar, overload

import anyio
import httpx

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Pause:
    seconds: float


@dataclass(frozen=True)
class Download:
    """This step sends a request and streams a successful response into `file`."""

    request: httpx.Request
    file: Path


Step: TypeAlias = httpx.Request | Download | Pause | Callable[[], object]
"""A step is a request to send, a time to wait, or a blocking function to call."""
Flow: TypeAlias = Generator[Step, Any, T]


class Pages(Protocol[T]):
    more: bool

    def fetch(self) -> Flow[list[T]]: ...


class Blocking:
    _http: httpx.Client

    def _run(self, flow: Flow[T]) -> T:
        try:
            step = next(flow)
            while True:
                try:
                    result = self._take(step)
                except Exception as error:
                    step = flow.throw(error)
                else:
                    step = flow.send(result)
        except StopIteration as end:
            value: T = end.value
            return value

    def _take(self, step: Step) -> object:
        if isinstance(step, httpx.Request):
            return self._http.send(step)
        if isinstance(step, Download):
            with closing(self._http.send(step.request, stream=True)) as response:
                if response.is_success:
                    with step.file.open("wb") as file:
                        file.writelines(response.iter_bytes())
                else:
                    response.read()
            return response
        if isinstance(step, Pause):
            time.sleep(step.seconds)
            return None
        return step()

    def _iterate(self, pages: Pages[T]) -> Iterator[T]:
        while pages.more:
            yield from self._run(pages.fetch())


class Awaiting:
    _http: httpx.AsyncClient

    async def _run(self, flow: Flow[T]) -> T:
        try:
            step = next(flow)
            while True:
                try:
                    result = await self._take(step)
                except Exception as error:
                    step = flow.throw(error)
                else:
                    step = flow.send(result)
        except StopIteration as end:
            value: T = end.value
            return value

    async def _take(self, step: Step) -> object:
        if isinstance(step, httpx.Request):
            return await self._http.send(step)
        if isinstance(step, Download):
            async with aclosing(await self._http.send(step.request, stream=True)) as response:
                if response.is_success:
                    async with await anyio.open_file(step.file, "wb") as file:
                        async for piece in response.aiter_bytes():
                            await file.write(piece)
                else:
                    await response.aread()
            return response
        if isinstance(step, Pause):
            await anyio.sleep(step.seconds)
            return None
        return await anyio.to_thread.run_sync(step, abandon_on_cancel=True)

    async def _iterate(self, pages: Pages[T]) -> AsyncIterator[T]:
        while pages.more:
            for item in await self._run(pages.fetch()):
                yield item


class Deferring:
    """This runner takes no steps. Its operations return their flows, for another flow to `yield from`."""

    def _run(self, flow: Flow[T]) -> Flow[T]:
        return flow

    def _iterate(self, pages: Pages[T]) -> Flow[list[T]]:
        items: list[T] = []
        while pages.more:
            items += yield from pages.fetch()
        return items


class operation(Generic[P, T]):  # noqa: N801
    def __init__(self, method: Callable[Concatenate[Any, P], Flow[T]]) -> None:
        self._function = wraps(method)(lambda it, /, *args, **kwargs: it._run(method(it, *args, **kwargs)))

    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, instance: Deferring, owner: type) -> Callable[P, Flow[T]]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self._function if instance is None else MethodType(self._function, instance)


class listing(Generic[P, T]):  # noqa: N801
    """This decorator turns a paged operation into an iterator, which fetches each page when it is needed."""

    def __init__(self, method: Callable[Concatenate[Any, P], Pages[T]]) -> None:
        self._function = wraps(method)(
            lambda it, /, *args, **kwargs: it._iterate(method(it, *args, **kwargs))
        )

    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: type) -> Callable[P, AsyncIterator[T]]: ...
    @overload
    def __get__(self, instance: Deferring, owner: type) -> Callable[P, Flow[list[T]]]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self._function if instance is None else MethodType(self._function, instance)
