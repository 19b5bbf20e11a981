"""A web server on a loopback port, which stands in for a tenant's site or webhook receiver."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self


@dataclass(frozen=True)
class Visit:
    method: str
    path: str
    headers: dict[str, str]
    """The names are in lower case."""
    body: bytes


@dataclass(frozen=True)
class Answer:
    body: bytes | Iterable[bytes] = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class Site:
    """Serves `pages` by path inside a `with` block, and records each request and the status of its answer."""

    def __init__(self) -> None:
        self.pages: dict[str, Answer | Callable[[Visit], Answer]] = {}
        self.outage: Answer | None = None
        """While this is set, it answers every request."""
        self.visits: list[tuple[Visit, int]] = []
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                headers = {name.lower(): value for name, value in self.headers.items()}
                body = self.rfile.read(int(headers.get("content-length", 0)))
                answer = site._answer(Visit(self.command, self.path, headers, body))
                with suppress(ConnectionError):
                    self.send_response(answer.status)
                    for name, value in answer.headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    for piece in [answer.body] if isinstance(answer.body, bytes) else answer.body:
                        self.wfile.write(piece)

            def do_POST(self) -> None:
                self.do_GET()

            def log_message(self, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def publish(self, path: str, text: str, *, title: str = "Help", footer: str = "") -> None:
        """Serve an HTML page that has an ETag."""
        body = f"<title>{title}</title><main><p>{text}</p></main><!-- {footer} -->".encode()
        tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
        self.pages[path] = Answer(body, headers={"Content-Type": "text/html; charset=utf-8", "ETag": tag})

    def publish_sitemap(self, paths: Iterable[str], *, at: str = "/sitemap.xml", index: bool = False) -> None:
        root, entry = ("sitemapindex", "sitemap") if index else ("urlset", "url")
        entries = "".join(f"<{entry}><loc>{self.url}{path}</loc></{entry}>" for path in paths)
        body = f'<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{root}>'
        self.pages[at] = Answer(body.encode(), headers={"Content-Type": "application/xml"})

    def _answer(self, visit: Visit) -> Answer:
        page = self.outage or self.pages.get(visit.path, Answer(status=404))
        answer = page(visit) if callable(page) else page
        if "ETag" in answer.headers and answer.headers["ETag"] == visit.headers.get("if-none-match"):
            answer = Answer(status=304)
        self.visits.append((visit, answer.status))
        return answer
