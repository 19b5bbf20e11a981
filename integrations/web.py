"""Fetch and read web pages as a polite crawler does, for feeds and for coherence reviews."""

import mimetypes
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from email.message import Message
from pathlib import PurePosixPath
from typing import Any, Self
from uuid import UUID

from cachetools import TTLCache
from django.conf import settings
from django.db import connection
from django.db.models.functions import Now
from protego import Protego

from integrations.models import SiteVisit
from integrations.outcomes import FetchOutcome, count
from recall.parsers import SUFFIXES, Document, UnreadableFile, html, parser_id
from recall.parsers.child import Reader
from recall.parsers.text import decode
from recalld_core import outbound
from recalld_core.api.fields import LABEL_CHARS
from recalld_core.digests import sha256
from recalld_core.outbound import OutboundError, Reply
from recalld_core.text import storable

GONE = (404, 410)
SLICE_SECONDS = 5
LONGEST_SLEEP_SECONDS = 1.0
"""For a longer wait the job gives up its process."""
LONGEST_CRAWL_DELAY = timedelta(hours=1)
ROBOTS_BYTES = 500 * 1024
"""RFC 9309 lets a crawler ignore the rest of a longer robots.txt."""

_TAKE_TURN = """
    INSERT INTO integrations_sitevisit AS visit (site, at) VALUES (%(site)s, clock_timestamp())
    ON CONFLICT (site) DO UPDATE SET at = excluded.at WHERE visit.at + %(pause)s <= excluded.at
"""
_WAIT = "SELECT at + %(pause)s - clock_timestamp() FROM integrations_sitevisit WHERE site = %(site)s"

_robots: TTLCache[tuple[UUID, str], Protego] = TTLCache(maxsize=64, ttl=3600)
"""The rules of each site, by job. A new job reads them again."""


class PageError(Exception):
    """A page could not be fetched or read. The message gives the cause, and is shown to the tenant."""

    def __init__(self, cause: str, *, reply: Reply | None = None, outage: bool = False) -> None:
        super().__init__(storable(cause)[:LABEL_CHARS])
        self.status = reply.status if reply else None
        self.retry_after = reply.retry_after if reply else None
        self.outage = outage
        """Whether the fault may be the whole site's."""

    @classmethod
    def of_status(cls, reply: Reply, *, subject: str = "It") -> Self:
        outage = reply.status >= 500 or reply.status == 429
        return cls(f"{subject} answered with the status {reply.status}.", reply=reply, outage=outage)


class NotYet(Exception):
    """The site must be left alone for a while. The job should try again after `wait`."""

    def __init__(self, wait: timedelta) -> None:
        self.wait = wait


@dataclass(frozen=True, kw_only=True)
class Page:
    document: Document
    title: str
    parser: str


class Crawler:
    """Fetches pages for one slice of a job. Use it in a `with` block, outside any transaction."""

    def __init__(self, job_id: UUID) -> None:
        self._job_id, self._reader = job_id, Reader(settings.LIMITS)
        self._end = time.monotonic() + SLICE_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.__exit__()

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._end

    def fetch(self, url: str, *, headers: Mapping[str, str] | None = None) -> Reply:
        """Return an answer of 200, or of 304 if `headers` set a condition. Raise for any other."""
        try:
            reply = self._get(url, headers)
        except PageError as error:
            count(FetchOutcome.GONE if error.status in GONE else FetchOutcome.FAILED)
            raise
        count(FetchOutcome.FETCHED if reply.ok else FetchOutcome.NOT_MODIFIED)
        return reply

    def read(self, reply: Reply) -> Page:
        """Parse an answer, in a child process, as an upload of the same kind of file would be parsed."""
        header = Message()
        header["Content-Type"] = reply.headers.get("content-type", "text/html")
        name = f"page{_suffix(header.get_content_type(), reply.url)}"
        content, encoding = reply.content, None
        try:
            if header.get_content_maintype() == "text" and (charset := header.get_content_charset()):
                content, encoding = decode(content, declared=charset).text.encode(), "utf-8"
            document = self._reader.read(content, name=name, encoding=encoding)
        except UnreadableFile as fault:
            raise PageError(f"It cannot be read as {header.get_content_type()}. {fault}") from None
        title = html.title_of(content, encoding) if name.endswith(".html") else ""
        return Page(document=document, title=storable(title)[:LABEL_CHARS], parser=parser_id(name))

    def peek(self, url: str) -> str:
        """Return the text at an address that is expected to fail, or "". The metrics do not count it."""
        try:
            return self.read(self._get(url, None)).document.text
        except PageError:
            return ""

    def _get(self, url: str, headers: Mapping[str, str] | None) -> Reply:
        try:
            _wait_for_turn(url, crawl_delay=self._obey_robots(url))
            reply = outbound.get(url, headers=headers, before_redirect=self._obey_robots)
        except OutboundError as error:
            raise PageError(str(error), outage=isinstance(error, outbound.Unreachable)) from None
        if reply.status in (200, 203) or (reply.status == 304 and headers):
            return reply
        raise PageError.of_status(reply)

    def _obey_robots(self, url: str) -> float:
        """Raise if the site's robots.txt bars the address, and return its crawl delay in seconds."""
        address = str(outbound.parse("/robots.txt", relative_to=outbound.parse(url)))
        rules = _robots.get((self._job_id, address))
        if rules is None:
            _wait_for_turn(url)
            reply = outbound.get(address)
            # A missing file allows everything, while a server's error allows nothing for the time being.
            if (error := PageError.of_status(reply, subject="The site's robots.txt")).outage:
                raise error
            text = reply.content[:ROBOTS_BYTES].decode("utf-8-sig", errors="replace") if reply.ok else ""
            rules = _robots[self._job_id, address] = Protego.parse(text)
        if not rules.can_fetch(url, outbound.USER_AGENT):
            raise PageError("The site's robots.txt does not allow recalld to fetch it.")
        return rules.crawl_delay(outbound.USER_AGENT) or 0


def forget_old_visits() -> None:
    SiteVisit.objects.filter(at__lt=Now() - LONGEST_CRAWL_DELAY).delete()


def _wait_for_turn(url: str, *, crawl_delay: float = 0) -> None:
    """Keep a pause between requests to a site. It is timed by the database, which all workers share."""
    seconds = min(max(settings.FETCH_PAUSE_SECONDS, crawl_delay), LONGEST_CRAWL_DELAY.total_seconds())
    site = sha256(outbound.parse(url).netloc.decode())
    values: dict[str, Any] = {"site": site, "pause": timedelta(seconds=seconds)}
    with connection.cursor() as cursor:
        while True:
            cursor.execute(_TAKE_TURN, values)
            if cursor.rowcount:
                return
            cursor.execute(_WAIT, values)
            (wait,) = cursor.fetchone() or (timedelta(0),)
            if wait.total_seconds() > LONGEST_SLEEP_SECONDS:
                raise NotYet(wait)
            time.sleep(max(wait.total_seconds(), 0))


def _suffix(content_type: str, url: str) -> str:
    """Choose the file extension by which a page is parsed. The address decides only if the type is vague."""
    of_type = ".html" if "html" in content_type else mimetypes.guess_extension(content_type) or ""
    of_address = PurePosixPath(outbound.parse(url).path).suffix.lower()
    is_vague = content_type == "text/plain" or of_type not in SUFFIXES
    return of_address if is_vague and of_address in SUFFIXES else of_type
