"""The one client for requests to addresses that a tenant supplies, such as a webhook's or a feed's.

Such an address could name a machine inside the installation's network. The client therefore resolves each
host itself, refuses it unless every address is public, and connects to an address that it has just checked.
It does so again after each redirect. It uses no proxy, because a proxy would resolve the name once more.
"""

import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpcore2
import httpx2
from django.conf import settings
from django.utils.http import parse_http_date_safe

from recalld_core.errors import Invalid

USER_AGENT = "recalld"
MAX_REDIRECTS = 5
MAX_URL_CHARS = 2_000
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(rb"[\w.:-]+")
_NEVER_RESOLVED = (".example", ".invalid")  # RFC 2606
_NAT64 = ip_network("64:ff9b::/96")


class OutboundError(Exception):
    """A request got no usable answer. The message gives the cause, and may be shown to the tenant."""


class Unreachable(OutboundError):
    """The host could not be found or connected to, or did not answer in time."""


class Refused(OutboundError):
    """The address is malformed or not allowed, so nothing was sent to it."""


@dataclass(frozen=True, kw_only=True)
class Reply:
    url: str
    """The address that answered, after any redirects."""
    status: int
    headers: httpx2.Headers
    content: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def retry_after(self) -> timedelta | None:
        """Return how long a busy server asks to be left alone, up to a day."""
        given = self.headers.get("retry-after", "")
        if self.status not in (429, 503) or not given:
            return None
        seconds = float(given) if given.isdecimal() else (parse_http_date_safe(given) or 0) - time.time()
        return timedelta(seconds=min(seconds, 24 * 3600)) if seconds > 0 else None


def get(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    seconds: float | None = None,
    max_bytes: int | None = None,
    before_redirect: Callable[[str], object] = lambda url: None,
) -> Reply:
    """Fetch an address and follow its redirects, all within `seconds`. An error status is returned as it is.

    `before_redirect` is given each new address, and may raise to keep it from being fetched.
    """
    deadline, target, sent = _Deadline(seconds), parse(url), httpx2.Headers(headers)
    for _ in range(MAX_REDIRECTS + 1):
        reply = _send("GET", target, headers=sent, content=None, deadline=deadline, max_bytes=max_bytes)
        if reply.status not in (301, 302, 303, 307, 308) or "location" not in reply.headers:
            return reply
        following = parse(reply.headers["location"], relative_to=target)
        if (following.scheme, following.netloc) != (target.scheme, target.netloc):
            sent.pop("authorization", None)
        target = following
        before_redirect(str(target))
    raise OutboundError(f"The address redirects in a loop, or more than {MAX_REDIRECTS} times.")


def post(
    url: str,
    *,
    content: bytes,
    headers: Mapping[str, str],
    seconds: float | None = None,
    max_bytes: int | None = None,
) -> Reply:
    """Send a body. No redirect is followed, and with `max_bytes=0` the answer's body is not read."""
    return _send(
        "POST", parse(url), headers=headers, content=content, deadline=_Deadline(seconds), max_bytes=max_bytes
    )


def check(url: str, *, field: str = "url") -> str:
    """Return an address in its normal form for storing, or raise `Invalid` if it would be refused.

    A host that cannot be found just now is accepted, since every request checks it again.
    """
    try:
        target = parse(url)
        if target.userinfo:  # An address is shown to members and exported, so it must hold no password.
            raise Refused("An address cannot hold a user name or a password.")
        _allowed_addresses(target.raw_host.decode(), _port_of(target), _Deadline(5))
    except Refused as refusal:
        raise Invalid.of_field(field, str(refusal), code="address_refused") from None
    except OutboundError:
        pass
    return str(target)


def parse(url: str, *, relative_to: httpx2.URL | None = None) -> httpx2.URL:
    """Parse an http or https address, and drop its fragment."""
    try:
        parsed = relative_to.join(url.strip()) if relative_to else httpx2.URL(url.strip())
        usable = (
            parsed.scheme in _DEFAULT_PORTS
            and _HOST.fullmatch(parsed.raw_host)
            and 0 < _port_of(parsed) < 65536
        )
    except (httpx2.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise Refused("This is not a valid address that begins with http:// or https://.")
    if len(str(parsed)) > MAX_URL_CHARS:
        raise Refused(f"An address can have at most {MAX_URL_CHARS:,} characters.")
    return parsed.copy_with(fragment=None)


def is_web_address(text: str) -> bool:
    """Return whether a text is an address that could be fetched. Names kept for examples never can be."""
    try:
        return not parse(text).host.endswith(_NEVER_RESOLVED)
    except Refused:
        return False


def is_public(address: IPv4Address | IPv6Address) -> bool:
    """Return whether an address is on the internet. One that wraps an IPv4 address is judged by that one."""
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if wrapped := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(wrapped)
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class _Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds or settings.LIMITS.fetch_seconds
        self._end = time.monotonic() + self._seconds

    def left(self) -> float:
        if (left := self._end - time.monotonic()) <= 0:
            raise self.missed()
        return left

    def missed(self) -> OutboundError:
        return Unreachable(f"No complete answer came within {self._seconds:g} seconds.")


def _send(
    method: str,
    url: httpx2.URL,
    *,
    headers: Mapping[str, str],
    content: bytes | None,
    deadline: _Deadline,
    max_bytes: int | None,
) -> Reply:
    sent = httpx2.Headers({"Host": url.netloc.decode(), "User-Agent": USER_AGENT, "Accept-Encoding": "gzip"})
    sent.update(headers)
    target = httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
    try:
        with (
            httpcore2.ConnectionPool(ssl_context=_tls(), network_backend=_Guard(deadline)) as pool,
            pool.stream(method, target, headers=sent.raw, content=content) as answer,
        ):
            response = httpx2.Response(answer.status, headers=answer.headers, content=answer.iter_stream())
            body = b"" if max_bytes == 0 else _read(response, max_bytes or settings.LIMITS.fetch_bytes)
    except httpcore2.TimeoutException:
        raise deadline.missed() from None
    except httpcore2.NetworkError as error:
        raise Unreachable(f"The connection failed: {error}") from None
    except (httpcore2.ProtocolError, httpx2.DecodingError):
        raise OutboundError("The answer was cut short, or was not valid HTTP.") from None
    return Reply(url=str(url), status=response.status_code, headers=response.headers, content=body)


def _read(response: httpx2.Response, max_bytes: int) -> bytes:
    """Read a body. Its size is counted after decompression, which httpx does a piece at a time."""
    body = bytearray()
    for piece in response.iter_bytes():
        body += piece
        if len(body) > max_bytes:
            raise OutboundError(f"The answer is too large: the limit is {max_bytes:,} bytes.")
    return bytes(body)


class _Guard(httpcore2.NetworkBackend):
    """Opens every connection, to an address that it has checked. TLS still verifies the host's name."""

    def __init__(self, deadline: _Deadline) -> None:
        self._deadline = deadline

    def connect_tcp(self, host: str, port: int, *args: Any, **kwargs: Any) -> httpcore2.NetworkStream:
        *others, last = _allowed_addresses(host, port, self._deadline)
        for address in others:
            try:
                return self._connect(address, port, seconds=self._deadline.left() / 3)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return self._connect(last, port, seconds=self._deadline.left())

    def _connect(self, address: str, port: int, *, seconds: float) -> httpcore2.NetworkStream:
        return _TimedStream(httpcore2.SyncBackend().connect_tcp(address, port, seconds), self._deadline)


class _TimedStream(httpcore2.NetworkStream):
    """Gives each read only the time that is left, so that a server cannot hold on by sending slowly."""

    def __init__(self, stream: httpcore2.NetworkStream, deadline: _Deadline) -> None:
        self._stream, self._deadline = stream, deadline

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, self._deadline.left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, self._deadline.left())

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore2.NetworkStream:
        self._stream = self._stream.start_tls(ssl_context, server_hostname, self._deadline.left())
        return self

    def close(self) -> None:
        self._stream.close()


def _allowed_addresses(host: str, port: int, deadline: _Deadline) -> list[str]:
    addresses = list(dict.fromkeys(_resolve_in_time(host, deadline)))
    for address in map(ip_address, addresses):
        if not is_public(address) and not _is_listed(host, port, address):
            raise Refused(
                f"{host} is a private, loopback or link-local address, or leads to one. "
                "The administrator can allow it in RECALLD_OUTBOUND_ALLOW."
            )
    return addresses


def _resolve_in_time(host: str, deadline: _Deadline) -> list[str]:
    """Resolve a host on a thread of its own, because the system's resolver takes no time limit."""
    if host.endswith(_NEVER_RESOLVED):
        raise Unreachable(f"The host {host} could not be found.")
    found = Future[list[str]]()

    def look_up() -> None:
        try:
            found.set_result(resolve(host))
        except (OSError, UnicodeError):
            found.set_result([])

    threading.Thread(target=look_up, name="resolver", daemon=True).start()
    try:
        addresses = found.result(deadline.left())
    except TimeoutError:
        raise deadline.missed() from None
    if not addresses:
        raise Unreachable(f"The host {host} could not be found.")
    return addresses


def _is_listed(host: str, port: int, address: IPv4Address | IPv6Address) -> bool:
    names = {host, f"{host}:{port}", f"[{host}]", f"[{host}]:{port}"}
    for entry in settings.OUTBOUND_ALLOW:
        try:
            if entry.lower() in names or address in ip_network(entry, strict=False):
                return True
        except ValueError:  # The entry is a name, not an address or a network.
            continue
    return False


def _port_of(url: httpx2.URL) -> int:
    return _DEFAULT_PORTS[url.scheme] if url.port is None else url.port


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
