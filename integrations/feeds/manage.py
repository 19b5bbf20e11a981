"""Create, change, list and delete feeds, and queue their passes.

Whatever changes a feed or its pages takes the erasure lock first. A pass then cannot store a page again
while its source is being erased, or after its feed was deleted.
"""

from collections.abc import Collection
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from integrations.models import Feed, FeedPage
from recall.models import NOBODY, Source
from recall.sources.lifecycle import take_out_of_use
from recall.sources.locks import lock_with_content
from recalld_core import jobs, ledger, outbound
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import sha256
from recalld_core.erasure import take_erasure_lock
from recalld_core.errors import Conflict, NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.ledger import Action
from recalld_core.listing import Listing
from recalld_core.models import Job
from tenants.roles import Actor, Permission

SHORTEST_INTERVAL, DEFAULT_INTERVAL, LONGEST_INTERVAL = 5, 24 * 60, 365 * 24 * 60
"""These are minutes."""


def create_feed(
    *,
    actor: Actor,
    url: str,
    collection: str,
    audience: str | None = None,
    interval_minutes: int = DEFAULT_INTERVAL,
    idempotency: Idempotency | None = None,
) -> Feed:
    """Add a feed, and queue its first pass."""
    actor.require(Permission.MANAGE_FEEDS)
    url = outbound.check(url)

    def create() -> str:
        take_erasure_lock()
        if twin := Feed.objects.filter(url=url, collection=collection).first():
            raise Conflict.of_field("url", f"The feed {twin.id} already has it.", code="feed_exists")
        feed = Feed.objects.create(
            url=url, collection=collection, audience=audience or "", interval_minutes=interval_minutes
        )
        FeedPage.objects.create(feed=feed, url=url, digest=sha256(url))
        _queue_pass(feed, actor=actor)
        ledger.record(Action.FEED_CREATED, actor=actor, feed=feed.id)
        return str(feed.id)

    with in_tenant(actor.tenant.id):
        return get_feed(actor=actor, feed_id=UUID(once(actor, idempotency, create)))


def change_feed(
    *, actor: Actor, feed_id: UUID, paused: bool | None = None, interval_minutes: int | None = None
) -> Feed:
    """Change a feed's interval, pause it, or resume it with a pass."""
    with in_tenant(actor.tenant.id):
        feed = _locked(actor, feed_id)
        given = {"paused": paused, "interval_minutes": interval_minutes}
        changes = {name: value for name, value in given.items() if value not in (None, getattr(feed, name))}
        if not changes:
            return feed
        for name, value in changes.items():
            setattr(feed, name, value)
        if feed.paused:
            feed.job_id = feed.next_fetch_at = None
        elif "paused" in changes:
            _queue_pass(feed, actor=actor)
        elif feed.fetched_at and not feed.job_id:
            feed.next_fetch_at = feed.fetched_at + timedelta(minutes=feed.interval_minutes)
        feed.save()
        ledger.record(Action.FEED_CHANGED, actor=actor, feed=feed.id, changes=changes)
        return feed


def fetch_now(*, actor: Actor, feed_id: UUID, idempotency: Idempotency | None = None) -> Feed:
    """Queue a pass. If one is under way, another follows it."""

    def queue() -> None:
        feed = _locked(actor, feed_id)
        if feed.paused:
            raise Conflict("This feed is paused. Resume it first.", code="paused")
        _queue_pass(feed, actor=actor)

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, queue)
        return get_feed(actor=actor, feed_id=feed_id)


def delete_feed(*, actor: Actor, feed_id: UUID, withdraw: bool = False) -> None:
    """Delete a feed. Its sources stay in use, unless `withdraw` is true."""
    with in_tenant(actor.tenant.id):
        feed = _locked(actor, feed_id)
        if withdraw:
            withdraw_pages(feed.pages.all(), actor=actor)
        Feed.objects.filter(id=feed.id).delete()
        ledger.record(Action.FEED_DELETED, actor=actor, feed=feed_id)


def list_feeds(*, actor: Actor) -> Listing[Feed]:
    actor.require(Permission.READ_FEEDS)
    return Listing(tables=[Feed.objects.all()], key=("id",), load=_with_counts, descending=True)


def get_feed(*, actor: Actor, feed_id: UUID) -> Feed:
    actor.require(Permission.READ_FEEDS)
    feed = Feed.objects.filter(id=feed_id).first()
    if feed is None:
        raise NotFound("There is no such feed.")
    return _with_counts([feed])[0]


def list_pages(*, actor: Actor, feed_id: UUID, failed: bool | None = None) -> Listing[FeedPage]:
    pages = get_feed(actor=actor, feed_id=feed_id).pages.exclude(url="").defer("links")
    if failed is not None:
        pages = pages.exclude(error="") if failed else pages.filter(error="")
    return Listing(tables=[pages], key=("id",))


def queue_due_passes(*, actor: Actor) -> None:
    """Queue a pass for each of the tenant's feeds that is due, or whose pass has lost its job."""
    with in_tenant(actor.tenant.id):
        due = Feed.objects.filter(Q(next_fetch_at__lte=timezone.now()) | Q(next_fetch_at=None), paused=False)
        if due.exists():
            take_erasure_lock()
            for feed in due:
                if not _has_job(feed):
                    _queue_pass(feed, actor=actor)


def withdraw_pages(pages: QuerySet[FeedPage], *, actor: Actor) -> None:
    """Withdraw the sources of these pages, except those that another feed also supplies."""
    source_ids = {source_id for source_id in pages.values_list("source_id", flat=True) if source_id}
    pages.update(source_id=None, etag="", last_modified="")
    supplied = set(FeedPage.objects.filter(source_id__in=source_ids).values_list("source_id", flat=True))
    take_out_of_use(list(lock_with_content(source_ids - supplied).values()), actor=actor, block=False)


def forget_sources(source_ids: Collection[UUID]) -> None:
    """Erase the addresses of sources that are about to be erased.

    Their digests stay, so that no later pass stores those pages again.
    """
    named = Source.objects.filter(id__in=source_ids, home=NOBODY, external_id__isnull=False)
    # A page whose source was withdrawn no longer points to it, and is found by its address.
    theirs = Q(source_id__in=source_ids)
    for collection, url in named.values_list("collection", "external_id"):
        theirs |= Q(feed__in=Feed.objects.filter(collection=collection), url=url, is_sitemap=False)
    pages = FeedPage.objects.filter(theirs)
    if feed_ids := set(pages.values_list("feed_id", flat=True)):
        pages.update(url="", source_id=None, etag="", last_modified="", error="")
        feeds = Feed.objects.filter(id__in=feed_ids)
        feeds.exclude(kind=Feed.Kind.SITEMAP).delete()
        feeds.update(error="")  # It may name the page.


def pause_imported_feeds() -> None:
    Feed.objects.update(paused=True, job_id=None, next_fetch_at=None)


def _locked(actor: Actor, feed_id: UUID) -> Feed:
    actor.require(Permission.MANAGE_FEEDS)
    take_erasure_lock()
    return get_feed(actor=actor, feed_id=feed_id)


def _has_job(feed: Feed) -> bool:
    return feed.job_id is not None and Job.objects.filter(id=feed.job_id, finished_at=None).exists()


def _queue_pass(feed: Feed, *, actor: Actor) -> None:
    feed.next_fetch_at = timezone.now()
    if not _has_job(feed):
        feed.job_id = jobs.enqueue(actor=actor, kind="feed", params={"feed": str(feed.id)}).id
    feed.save()


def _with_counts(feeds: list[Feed]) -> list[Feed]:
    wanted = {
        "pages": Count("id", filter=Q(is_sitemap=False, listed=True) & ~Q(url="")),
        "stored": Count("source_id"),
        "failed": Count("id", filter=~Q(error="") & ~Q(url="")),
    }
    rows = FeedPage.objects.filter(feed__in=feeds).values("feed_id").annotate(**wanted)
    by_feed: dict[UUID, dict[str, Any]] = {row["feed_id"]: dict(row) for row in rows}
    for feed in feeds:
        feed.counts = {name: by_feed[feed.id][name] for name in wanted}
    return feeds
