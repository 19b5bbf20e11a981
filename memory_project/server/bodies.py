"""Receive a request's whole body before it gets a thread, so that a slow sender holds no thread."""

import asyncio
from collections.abc import Mapping
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO

from django.conf import settings
from uvicorn._types import ASGIReceiveCallable

from recall.api.source_formats import ROOM_FOR_FIELDS
from recalld_core.api.problems import outage
from recalld_core.errors import Invalid, TooLarge, Unavailable

IN_MEMORY_BYTES = 2**20
MAX_ON_DISK = 64
"""Bodies arrive before their key is checked, so this bounds the disk that strangers can take."""
SILENCE_SECONDS = 60


class Body:
    """A request's body. It is kept in memory, and moves to an unnamed temporary file once it is large."""

    _on_disk: set["Body"] = set()

    def __init__(self, headers: Mapping[bytes, bytes]) -> None:
        self.file: IO[bytes] = BytesIO()
        self.size = 0
        self._declared_size = int(headers.get(b"content-length", 0))
        self._is_form = headers.get(b"content-type", b"").lower().startswith(b"multipart/")

    async def fill(self, receive: ASGIReceiveCallable) -> None:
        self._check(self._declared_size)
        while True:
            try:
                async with asyncio.timeout(SILENCE_SECONDS):
                    message = await receive()
            except TimeoutError:
                break
            if message["type"] != "http.request":
                break
            self._add(message["body"])
            if not message["more_body"]:
                self.file.seek(0)
                return
        raise Invalid("The body stopped before its end.")

    def close(self) -> None:
        self._on_disk.discard(self)
        self.file.close()

    def _add(self, piece: bytes) -> None:
        self.size += len(piece)
        self._check(self.size)
        try:
            self._write(piece)
        except OSError as error:
            raise outage(error) or error from None

    def _write(self, piece: bytes) -> None:
        if self.size > IN_MEMORY_BYTES and isinstance(self.file, BytesIO):
            if len(self._on_disk) >= MAX_ON_DISK:
                raise Unavailable("Too many large requests are arriving. Try again shortly.", code="busy")
            # The file is unbuffered, so that a full disk fails the write here rather than the close.
            piece, self.file = self.file.getvalue() + piece, TemporaryFile(buffering=0)  # noqa: SIM115
            self._on_disk.add(self)
        while piece:
            piece = piece[self.file.write(piece) :]

    def _check(self, size: int) -> None:
        limits = settings.LIMITS
        if self._is_form and size > limits.file_bytes + ROOM_FOR_FIELDS:
            raise TooLarge.of_field("file", f"A file can be at most {limits.file_bytes:,} bytes.")
        if not self._is_form and size > limits.body_bytes:
            raise TooLarge(f"A JSON body can be at most {limits.body_bytes:,} bytes.")
