"""Fetch the origins of a review's documents, so that a person judges only the chunks that have drifted."""

from contextlib import suppress
from uuid import UUID

from audit import diffs
from audit.models import ReviewItem
from audit.reviews import matching, workflow
from audit.reviews.queries import items_in_full
from integrations.notices import NOTICE, Sightings, is_edit
from integrations.web import GONE, Crawler, NotYet, Page, PageError
from recall.models import Version
from recalld_core.db.isolation import in_tenant
from recalld_core.erasure import take_erasure_lock
from recalld_core.errors import Conflict
from recalld_core.jobs import Again
from recalld_core.models import Job
from tenants.roles import Actor

LONGEST_DIFFERENCE = 20_000
UNCHANGED_NOTE = "Its origin still says the same."

_Check = ReviewItem.OriginCheck


def run_slice(job: Job) -> Again | None:
    review_id = UUID(job.params["review"])
    # A conflict means that the review has been signed off, so nothing in it may change.
    with suppress(Conflict), Crawler(job.id) as crawler:
        while crawler.has_time:
            with in_tenant(job.tenant_id):
                waiting = items_in_full().filter(review_id=review_id, origin_check=_Check.PENDING)
                if (item := waiting.order_by("position").first()) is None:
                    return None
            found: Page | PageError
            try:
                found = crawler.read(crawler.fetch(item.chunk.version.origin))
            except PageError as error:
                found = error
            except NotYet as pause:
                return Again(pause.wait)
            version, actor = item.chunk.version, Actor.system(job.tenant)
            if isinstance(found, Page) and (alike := _behind_a_notice(job, version, found)):
                _record(review_id, alike, PageError(NOTICE), actor=actor)
            else:
                _record(review_id, [version.id], found, actor=actor)
        return Again()
    return None


def give_up(job: Job) -> None:
    with in_tenant(job.tenant_id):
        ReviewItem.objects.filter(review_id=job.params["review"], origin_check=_Check.PENDING).update(
            origin_check=_Check.FAILED, origin_detail="The check failed; the worker's log has the cause."
        )


def _behind_a_notice(job: Job, version: Version, page: Page) -> list[UUID]:
    """If the page is a notice such as "back soon", return the versions whose origins have given it.

    Only texts that were read from a file count, since several texts that a program sent can share an origin.
    """
    with in_tenant(job.tenant_id):
        stored = Version.objects.filter(id=version.id).values_list("text", flat=True).first()
    today = page.document.text
    if not stored or not version.parser or is_edit(stored, today):
        return []
    alike = Sightings(job.params).add(version.id.hex, before=stored, now=today)
    return [UUID(key) for key in alike]


def _record(review_id: UUID, version_ids: list[UUID], found: Page | PageError, *, actor: Actor) -> None:
    """Store what was found for the sampled chunks of these versions, and judge the unchanged ones right."""
    with in_tenant(actor.tenant.id):
        take_erasure_lock()
        workflow.lock_open(review_id)
        items = list(items_in_full().filter(review_id=review_id, chunk__version_id__in=version_ids))
        for item in items:
            if isinstance(found, PageError):
                if item.origin_check == _Check.CHANGED:  # It was compared with what proved to be a notice.
                    item.in_original, item.closest = None, ""
                item.origin_check = _Check.GONE if found.status in GONE else _Check.FAILED
                item.origin_detail = str(found)
            else:
                _compare(item, found)
        ReviewItem.objects.bulk_update(items, ["in_original", "closest", "origin_check", "origin_detail"])
        for item in items:
            if item.origin_check == _Check.SAME and not item.verdict:
                right = ReviewItem.Verdict.RIGHT
                workflow.judge(
                    actor=actor, review_id=review_id, item_id=item.id, verdict=right, note=UNCHANGED_NOTE
                )


def _compare(item: ReviewItem, page: Page) -> None:
    """Compare the chunk with the page, and the whole texts too if the source was read from such a page.

    A sentence that was added to a page can overturn a chunk that is still there. Text that a program sent
    may be only a part of its origin, so there the chunk alone counts.
    """
    version = item.chunk.version
    today = page.document.text
    workflow.mark_against(item, today)
    is_whole = (version.parser or "").partition("/")[0] == page.parser.partition("/")[0]
    differs = is_whole and not matching.is_same(version.text, today)
    item.origin_check = _Check.SAME if item.in_original and not differs else _Check.CHANGED
    item.origin_detail = diffs.by_line(version.text, today)[:LONGEST_DIFFERENCE] if differs else ""
