"""Read a sitemap or a sitemap index, plain or gzipped, as sitemaps.org defines them."""

import codecs
import re
import zlib
from dataclasses import dataclass

from django.conf import settings
from lxml import etree

from integrations.web import PageError
from recalld_core import outbound
from recalld_core.outbound import Reply

_ROOT = re.compile(rb"<(?:\w+:)?(?:urlset|sitemapindex)[\s>/]")
_GZIP = b"\x1f\x8b"


@dataclass(frozen=True, kw_only=True)
class Sitemap:
    urls: list[str]
    is_index: bool
    """An index lists further sitemaps instead of pages."""
    left_out: int
    """This many addresses were malformed, or were on another site."""


def looks_like_one(reply: Reply) -> bool:
    named = outbound.parse(reply.url).path.lower().endswith((".xml", ".xml.gz"))
    return named or reply.content.startswith(_GZIP) or _ROOT.search(reply.content[:2048]) is not None


def read(reply: Reply, *, asked_for: str) -> Sitemap:
    """Return what a sitemap lists on its own site. One that lists nothing is taken to be broken."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
    try:
        root = etree.fromstring(_unpacked(reply.content).removeprefix(codecs.BOM_UTF8).lstrip(), parser)
    except (etree.XMLSyntaxError, zlib.error):
        raise PageError("It is not a sitemap: its XML is damaged or cut short.") from None
    kind = root.tag.rpartition("}")[2]
    if kind not in ("urlset", "sitemapindex"):
        raise PageError("It is not a sitemap: its root is neither urlset nor sitemapindex.")
    given = {loc.text or "" for loc in root.iterfind("*/{*}loc")}
    if len(given) > settings.LIMITS.feed_pages:
        raise too_many_pages()
    sites = {_site(reply.url), _site(asked_for)}
    urls = [url for text in sorted(given) if (url := _address(text, base=reply.url)) and _site(url) in sites]
    if not urls:
        raise PageError("The sitemap lists no address on its own site.")
    return Sitemap(urls=urls, is_index=kind == "sitemapindex", left_out=len(given) - len(urls))


def too_many_pages() -> PageError:
    return PageError(f"The sitemap lists more than {settings.LIMITS.feed_pages:,} addresses, the limit.")


def _unpacked(content: bytes) -> bytes:
    if not content.startswith(_GZIP):
        return content
    limit = settings.LIMITS.fetch_bytes
    unpacked = zlib.decompressobj(wbits=31).decompress(content, limit + 1)
    if len(unpacked) > limit:
        raise PageError(f"The sitemap is too large: the limit is {limit:,} bytes.")
    return unpacked


def _address(text: str, *, base: str) -> str | None:
    try:
        url = outbound.parse(text, relative_to=outbound.parse(base))
    except outbound.Refused:
        return None
    return str(url) if text.strip() and not url.userinfo else None


def _site(url: str) -> str:
    return outbound.parse(url).netloc.decode().removeprefix("www.")
