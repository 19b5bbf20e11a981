"""Add a limit on header size to uvicorn's fast HTTP parser. Only its slow parser has one."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEAD_BYTES = 64 * 1024


class BoundedProtocol(HttpToolsProtocol):
    """Refuses an overlong URL or header, which uvicorn would otherwise collect in quadratic time."""

    _unfinished_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._unfinished_bytes += len(data)
        super().data_received(data)
        if self._unfinished_bytes > HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The address and the headers can have at most {HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._unfinished_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unfinished_bytes = 0
        super().on_body(body)
