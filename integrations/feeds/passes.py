"""Run one pass of a feed: read its sitemaps, fetch its pages, and then withdraw what is gone.

The rows of `FeedPage` record how far the pass has come, so any worker can take its next step.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from integrations import notices
from integrations.feeds import sitemaps
from integrations.feeds.manage import withdraw_pages
from integrations.models import Feed, FeedPage
from integrations.notices import NOTICE, Sightings
from integrations.web import GONE, Crawler, NotYet, Page, PageError
from recall.models import Source, Version
from recall.parsers import is_outdated
from recall.sources.drafts import OMITTED, Draft
from recall.sources.sync import confirm, named_documents
from recall.sources.write import write
from recalld_core import outbound
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import sha256
from recalld_core.erasure import take_erasure_lock
from recalld_core.errors import TENANT_REMOVED, Problem
from recalld_core.jobs import Again
from recalld_core.models import Job
from recalld_core.outbound import Reply
from tenants.roles import Actor

OUTAGE_AFTER = 5
"""A pass stops after this many failures in a row that may be the whole site's."""
RETRY_AFTER = timedelta(hours=1)
"""A pass that met an outage or missed a page is repeated after this long, if its interval is longer."""
LARGE_LOSS_WAITS = timedelta(days=1)
"""A notice in place of pages, or the loss of most pages, is taken for an outage until it is this old."""
MOVED = 301
"""The status that is stored for a page that redirects to another page of the same feed."""
NO_SUCH_PAGE = "/recalld-no-such-page"


class _Over(Exception):
    """The pass has ended, or its feed was paused or deleted."""


def run_slice(job: Job) -> Again | None:
    with suppress(_Over), Crawler(job.id) as crawler:
        feed_pass = _Pass(job, crawler)
        try:
            while crawler.has_time:
                feed_pass.step()
        except NotYet as pause:
            return Again(pause.wait)
        return Again()
    return None


def give_up(job: Job) -> None:
    """End a pass that keeps crashing. The page at fault goes last in the next pass."""
    cause = "Fetching it failed several times; the worker's log has the cause."
    with suppress(_Over), _locked_feed(job) as feed:
        if page := _next_page(feed):
            feed.pages.filter(id=page.id).update(error=cause, checked_at=timezone.now())
        _end(feed, error=cause, again_in=RETRY_AFTER)


class _Pass:
    def __init__(self, job: Job, crawler: Crawler) -> None:
        self.job, self.crawler, self.actor = job, crawler, Actor.system(job.tenant)

    def step(self) -> None:
        """Fetch the next address, or finish the pass if none is left."""
        with _locked_feed(self.job) as feed:
            if feed.next_fetch_at and not self.job.params.get("begun"):
                feed.pages.update(due=True)
                feed.next_fetch_at, self.job.params["outages"] = None, 0
                self.job.params.update(sightings={}, put_off=[], probed=False)
                feed.save()
            self.job.params["begun"] = True
            if (page := _next_page(feed)) is None:
                self.job.params["begun"] = False
                self._finish(feed)
                return
            if self._was_put_off(page) and not self.job.params.get("probed"):
                # The order of `checked_at` alone would trust the clocks of several workers.
                page = _next_page(feed, but=self.job.params["put_off"]) or page
            headers = self._conditions(feed, page)
        if self._was_put_off(page) and not self.job.params.get("probed"):
            self._probe(page)
            return
        try:
            self._visit(feed, page, self.crawler.fetch(page.url, headers=headers))
        except TENANT_REMOVED:
            raise
        except Problem as refusal:  # A write can be refused, as it is beyond the tenant's storage limit.
            self._fail(page, PageError(str(refusal)))
        except PageError as error:
            self._fail(page, error)
        else:
            self.job.params["outages"] = 0

    def _visit(self, feed: Feed, page: FeedPage, reply: Reply) -> None:
        if page.is_sitemap or (not feed.kind and sitemaps.looks_like_one(reply)):
            sitemap = sitemaps.read(reply, asked_for=page.url) if reply.ok else None
            with _locked_feed(self.job) as feed:
                _store_sitemap(feed, page, sitemap, reply)
            return
        content = self.crawler.read(reply) if reply.ok else None
        with _locked_feed(self.job) as feed:
            if _row(page).exists():
                self._store_page(feed, page, content, reply)

    def _store_page(self, feed: Feed, page: FeedPage, content: Page | None, reply: Reply) -> None:
        if reply.url != page.url and feed.pages.filter(digest=sha256(reply.url), listed=True).exists():
            _record(page, status=MOVED, error="It redirects to another page of this feed.")
            return
        if content and self._holds_back(feed, page, content.document.text, reply):
            return
        stored = self._in_use(feed, page)
        if content and (stored is None or stored.text != content.document.text):
            draft = Draft(
                collection=feed.collection,
                external_id=page.url,
                origin=page.url,
                audience=feed.audience or OMITTED,
                shared=True,
                title=content.title,
                parser=content.parser,
            ).with_document(content.document)
            page.source_id = write(actor=self.actor, drafts=[draft], wait=False)[0].id
        elif stored:
            page.source_id = stored.source_id
            confirm([stored.source_id], actor=self.actor)
            if content and stored.parser:
                Version.objects.filter(id=stored.id).update(parser=content.parser)
        _record(page, status=reply.status, source_id=page.source_id, **_validators(reply))
        Feed.objects.filter(id=feed.id, kind="").update(kind=Feed.Kind.PAGE)

    def _holds_back(self, feed: Feed, page: FeedPage, text: str, reply: Reply) -> bool:
        """Return whether a text is kept out of memory for now, because it may be a notice.

        A rewritten page is put off until the other pages have been seen, and is then fetched again.
        A withdrawn page counts too, since a notice would bring it back into use.
        """
        last = self._latest(feed, page).first()
        if last is None or notices.is_edit(last.text, text):
            return False
        now = timezone.now()
        if Sightings(self.job.params).add(page.id.hex, before=last.text, now=text):
            since = page.missing_since if page.error == NOTICE and page.missing_since else now
            if now - since >= LARGE_LOSS_WAITS:
                return False
            _record(page, status=reply.status, error=NOTICE, missing_since=since)
        elif self._was_put_off(page):
            return False
        else:
            self.job.params.setdefault("put_off", []).append(page.id.hex)
            _row(page).update(checked_at=now)
        return True

    def _was_put_off(self, page: FeedPage) -> bool:
        return page.id.hex in self.job.params.get("put_off", ())

    def _probe(self, page: FeedPage) -> None:
        """See what the site says where it has no page, which exposes a notice that only one page has met."""
        url = str(outbound.parse(NO_SUCH_PAGE, relative_to=outbound.parse(page.url)))
        if text := self.crawler.peek(url):
            Sightings(self.job.params).add("probe", before="", now=text)
        self.job.params["probed"] = True

    def _fail(self, page: FeedPage, error: PageError) -> None:
        outages = self.job.params["outages"] = self.job.params.get("outages", 0) + 1 if error.outage else 0
        with _locked_feed(self.job) as feed:
            _record(page, status=error.status, error=str(error))
            is_root = page.url == feed.url
            if (is_root and page.is_sitemap) or outages >= OUTAGE_AFTER or error.retry_after:
                self.job.params["begun"] = False
                cause = str(error) if is_root else f"The site seems to be down or busy. {error}"
                _end(feed, error=cause, again_in=RETRY_AFTER, not_within=error.retry_after)

    def _finish(self, feed: Feed) -> None:
        in_doubt = _withdraw_gone(feed, actor=self.actor)
        failed = feed.pages.exclude(error="").exclude(url="").order_by("id")
        error = ""
        if first := failed.first():
            others = f" ({failed.count():,} addresses have errors.)" if failed.count() > 1 else ""
            error = (first.error if first.url == feed.url else f"{first.url}: {first.error}") + others
        passing = failed.filter(Q(status__gte=500) | Q(error=NOTICE))
        soon = in_doubt or self.job.params.get("outages") or passing.exists()
        _end(feed, error=error, again_in=RETRY_AFTER if soon else None)

    def _conditions(self, feed: Feed, page: FeedPage) -> dict[str, str]:
        """Return the headers of a conditional request, unless the page's text is needed anyway."""
        if not page.is_sitemap:
            stored = self._in_use(feed, page)
            if stored is None or is_outdated(stored.parser, stored.warnings):
                return {}
        conditions = {"If-None-Match": page.etag, "If-Modified-Since": page.last_modified}
        return {name: value for name, value in conditions.items() if value}

    def _in_use(self, feed: Feed, page: FeedPage) -> Version | None:
        return self._latest(feed, page).exclude(source__state__in=Source.OUT_OF_USE).first()

    def _latest(self, feed: Feed, page: FeedPage) -> QuerySet[Version]:
        versions = named_documents(self.actor, collection=feed.collection).filter(
            source__external_id=page.url
        )
        if feed.audience:
            versions = versions.filter(scope__audience=feed.audience)
        return versions.exclude(status=Version.Status.FAILED)


@contextmanager
def _locked_feed(job: Job) -> Iterator[Feed]:
    with in_tenant(job.tenant_id):
        take_erasure_lock()
        feed = Feed.objects.filter(id=UUID(job.params["feed"]), job_id=job.id).first()
        if feed is None:
            raise _Over
        yield feed


def _next_page(feed: Feed, *, but: Collection[str] = ()) -> FeedPage | None:
    """Choose sitemaps first, and then the page that has waited longest, so that a cut pass starves none."""
    due = feed.pages.filter(due=True, listed=True).exclude(url="").exclude(id__in=but)
    root = due.filter(digest=sha256(feed.url)).first()
    return root or due.order_by("-is_sitemap", F("checked_at").asc(nulls_first=True), "id").first()


def _row(page: FeedPage) -> QuerySet[FeedPage]:
    """Select the page's row, unless its source has been erased since the row was read."""
    return FeedPage.objects.filter(id=page.id).exclude(url="")


def _record(page: FeedPage, *, status: int | None, error: str = "", **changes: object) -> None:
    if page.error == NOTICE:  # The time behind a notice does not count towards a withdrawal.
        changes.setdefault("missing_since", None)
    _row(page).update(due=False, checked_at=timezone.now(), status=status, error=error, **changes)


def _validators(reply: Reply) -> dict[str, str]:
    """Return what the next conditional request sends back. A 304 need not repeat it."""
    if not reply.ok:
        return {}
    given = {"etag": reply.headers.get("etag", ""), "last_modified": reply.headers.get("last-modified", "")}
    return {name: value if value.isascii() and value.isprintable() else "" for name, value in given.items()}


def _store_sitemap(feed: Feed, page: FeedPage, sitemap: sitemaps.Sitemap | None, reply: Reply) -> None:
    if sitemap is None:
        _record(page, status=reply.status)
    else:
        rows = [
            FeedPage(feed=feed, url=url, digest=sha256(url), is_sitemap=sitemap.is_index, listed=False)
            for url in sitemap.urls
        ]
        FeedPage.objects.bulk_create(rows, ignore_conflicts=True, batch_size=1_000)
        note = f"{sitemap.left_out:,} of its addresses are malformed or on another site, and were left out."
        _record(
            page,
            status=reply.status,
            error=note if sitemap.left_out else "",
            is_sitemap=True,
            links=[row.digest for row in rows],
            # Without validators it is read again next time, which keeps the note.
            **({"etag": "", "last_modified": ""} if sitemap.left_out else _validators(reply)),
        )
        Feed.objects.filter(id=feed.id).update(kind=Feed.Kind.SITEMAP)
    _relist(feed)


def _relist(feed: Feed) -> None:
    """Mark the addresses that the feed leads to. A sitemap that failed still lists what it listed before."""
    links = dict(feed.pages.filter(is_sitemap=True).values_list("digest", "links"))
    listed, waiting = set[str](), [sha256(feed.url)]
    while waiting:
        if (digest := waiting.pop()) not in listed:
            listed.add(digest)
            waiting += links.get(digest, ())
    if len(listed) - 1 > settings.LIMITS.feed_pages:
        raise sitemaps.too_many_pages()
    before = set(feed.pages.filter(listed=True).values_list("digest", flat=True))
    feed.pages.filter(digest__in=listed - before).update(listed=True)
    left = feed.pages.filter(digest__in=before - listed)
    left.filter(error=NOTICE).update(missing_since=None)
    left.update(listed=False, error="The sitemap no longer lists it.")


def _withdraw_gone(feed: Feed, *, actor: Actor) -> bool:
    """Withdraw the pages that are gone for good, and return whether any others are missing.

    A 410 is final. A page that left the sitemap is gone at once, and one that is listed but not found is
    gone if the next pass misses it too. Both must wait longer when most of the feed is missing.
    """
    now, is_missing = timezone.now(), Q(listed=False) | Q(status__in=(*GONE, MOVED))
    stored = feed.pages.filter(source_id__isnull=False)
    missing = stored.filter(is_missing)
    found = feed.pages.exclude(id__in=missing).exclude(error=NOTICE)
    found.exclude(missing_since=None).update(missing_since=None)
    gone = Q(missing_since__lte=now - LARGE_LOSS_WAITS)
    if 2 * missing.count() <= stored.count():
        # While a sitemap is failing, a page that seems to have left may only have moved into that one.
        is_whole = not feed.pages.filter(is_sitemap=True, listed=True).exclude(status__in=(200, 304)).exists()
        gone |= Q(listed=True, missing_since__isnull=False) | (Q(listed=False) if is_whole else Q())
    withdraw_pages(missing.filter(gone | Q(status=410)), actor=actor)
    feed.pages.filter(listed=False, source_id=None).exclude(url="").delete()
    missing.filter(missing_since=None).update(missing_since=now)
    return missing.exists()


def _end(
    feed: Feed, *, error: str, again_in: timedelta | None = None, not_within: timedelta | None = None
) -> None:
    """End the pass and plan the next. If one was asked for meanwhile, the same job goes on to run it."""
    feed.error, feed.fetched_at = error, timezone.now()
    if feed.next_fetch_at is None or not_within:
        interval = timedelta(minutes=feed.interval_minutes)
        wait = max(min(interval, again_in or interval), not_within or timedelta(0))
        feed.job_id, feed.next_fetch_at = None, feed.fetched_at + wait
    feed.save(update_fields=["error", "fetched_at", "job_id", "next_fetch_at"])
