"""Open, judge and sign off coherence reviews, in which a person checks that stored text is still true.

The service picks a sample of chunks, and looks for their text in the originals that it fetches or that the
person supplies. The person gives a verdict to each chunk that the service could not confirm.
"""

from uuid import UUID

from django.utils import timezone

from audit.models import Review, ReviewItem
from audit.reviews import matching
from audit.reviews.queries import UNJUDGED, get_item, get_review, items_in_full
from audit.reviews.sampling import sample
from recall.models import Source
from recall.sources.lifecycle import restore, take_out_of_use
from recall.sources.locks import lock_visible
from recall.sources.revise import LockedSource
from recalld_core import jobs, ledger, outbound
from recalld_core.db.isolation import in_tenant
from recalld_core.erasure import take_erasure_lock
from recalld_core.errors import Conflict, Invalid, NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.ledger import Action
from recalld_core.models import Job
from tenants.roles import Actor, ActorKind, Permission


def request_review(*, actor: Actor) -> Job:
    actor.require(Permission.REVIEW)
    return jobs.enqueue(actor=actor, kind="review")


def open_review(
    *,
    actor: Actor,
    size: int | None = None,
    review_id: UUID | None = None,
    idempotency: Idempotency | None = None,
) -> Review:
    """Open a review of a new sample.

    A job passes its own id as `review_id`, so that a retry opens no other.
    """
    actor.require(Permission.REVIEW)

    def draw() -> str:
        # Without the lock, an erasure could delete a sampled chunk before its item is stored.
        take_erasure_lock()
        review = Review(opened_at=timezone.now(), opened_by=actor.label)
        review.id = review_id or review.id
        if not Review.objects.filter(id=review.id).exists():
            review.save(force_insert=True)
            items = sample(size or actor.tenant.policy.review_sample, now=review.opened_at)
            for position, item in enumerate(items):
                item.review, item.position = review, position
            ReviewItem.objects.bulk_create(items)
            _queue_origin_checks(review, actor=actor)
            ledger.record(
                Action.REVIEW_OPENED, actor=actor, review=review.id, chunks=[i.chunk_id for i in items]
            )
        return str(review.id)

    with in_tenant(actor.tenant.id):
        return get_review(actor=actor, review_id=UUID(once(actor, idempotency, draw)))


def judge(
    *,
    actor: Actor,
    review_id: UUID,
    item_id: UUID,
    verdict: str,
    note: str = "",
    idempotency: Idempotency | None = None,
) -> ReviewItem:
    """Record a verdict.

    `outdated` and `wrong` block the source, if the source still holds the chunk's text.
    """
    if verdict not in ReviewItem.Verdict.values:
        raise Invalid.of_field("verdict", f"Give one of {', '.join(ReviewItem.Verdict.values)}.")
    return _set_verdict(actor, review_id, item_id, verdict=str(verdict), note=note, idempotency=idempotency)


def undo(*, actor: Actor, review_id: UUID, item_id: UUID) -> ReviewItem:
    """Take a verdict back, and restore the source if this verdict alone kept it blocked."""
    return _set_verdict(actor, review_id, item_id, verdict="", note="", idempotency=None)


def compare(
    *, actor: Actor, review_id: UUID, source_id: UUID, text: str, idempotency: Idempotency | None = None
) -> list[ReviewItem]:
    """Mark which of a source's sampled chunks appear in `text`, its original as it is today."""
    actor.require(Permission.REVIEW)

    def sampled() -> list[ReviewItem]:
        of_source = items_in_full().filter(review_id=review_id, chunk__passage__source_id=source_id)
        return list(of_source.order_by("position"))

    def mark() -> None:
        lock_open(review_id)
        if not (items := sampled()):
            raise NotFound.of_field("source_id", "This review has no chunk of that source.")
        for item in items:
            mark_against(item, text)
        ReviewItem.objects.bulk_update(items, ["in_original", "closest"])

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, mark)
        return sampled()


def mark_against(item: ReviewItem, original: str) -> None:
    """Set whether the item's chunk appears in the original, and else what stands in its place."""
    text = item.chunk.passage.text
    item.in_original = matching.appears(text, within=original)
    item.closest = "" if item.in_original else matching.closest_passage(text, within=original)


def sign_off(*, actor: Actor, review_id: UUID, idempotency: Idempotency | None = None) -> Review:
    actor.require(Permission.REVIEW)

    def sign() -> None:
        review = lock_open(review_id)
        tally = get_review(actor=actor, review_id=review_id).tally
        if tally[UNJUDGED]:
            raise Conflict(
                f"Items with no verdict yet: {tally[UNJUDGED]}. Judge or skip each.", code="unjudged"
            )
        items = {str(item.id): item.digest() for item in items_in_full().filter(review=review)}
        entry = ledger.record(
            Action.REVIEW_SIGNED_OFF, actor=actor, review=review_id, tally=tally, items=items
        )
        review.signed_off_at, review.signed_off_by = entry.at, actor.label
        review.save()

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, sign)
        return get_review(actor=actor, review_id=review_id)


def lock_open(review_id: UUID) -> Review:
    review = Review.objects.select_for_update(no_key=True).filter(id=review_id).first()
    if review is None:
        raise NotFound("There is no such review.")
    if review.signed_off_at:
        raise Conflict("This review has been signed off.", code="signed_off")
    return review


def _queue_origin_checks(review: Review, *, actor: Actor) -> None:
    documents = review.items.filter(chunk__version__source__kind=Source.Kind.DOCUMENT)
    origins = documents.values_list("id", "chunk__version__origin")
    if fetchable := [item_id for item_id, origin in origins if outbound.is_web_address(origin)]:
        review.items.filter(id__in=fetchable).update(origin_check=ReviewItem.OriginCheck.PENDING)
        jobs.enqueue(actor=actor, kind="check_origins", params={"review": str(review.id)})


def _set_verdict(
    actor: Actor, review_id: UUID, item_id: UUID, *, verdict: str, note: str, idempotency: Idempotency | None
) -> ReviewItem:
    actor.require(Permission.REVIEW)
    to_restore: list[UUID] = []

    def record() -> None:
        lock_open(review_id)
        item = get_item(actor=actor, review_id=review_id, item_id=item_id)
        locked = lock_visible(actor=actor, source_id=item.chunk.passage.source_id)
        if not (verdict or item.verdict):
            return
        is_anothers = item.judged_by not in (actor.label, ActorKind.SYSTEM)
        if verdict and item.verdict not in ("", ReviewItem.Verdict.SKIPPED) and is_anothers:
            raise Conflict(
                f"Someone else has judged it {item.verdict}. Undo that first.", code="already_judged"
            )
        item.verdict, item.note = verdict, note
        item.judged_by, item.judged_at = (actor.label, timezone.now()) if verdict else ("", None)
        if verdict in ReviewItem.BLOCKING:
            _block(item, locked, actor=actor)
        else:
            if [item.id] == _blocking(locked.source):
                to_restore.append(locked.source.id)
            item.blocked_version = None
        item.save()
        details = {
            "review": review_id,
            "item": item.id,
            "source": locked.source.id,
            "chunk": item.chunk_id,
        }
        if verdict:
            ledger.record(Action.REVIEW_JUDGED, actor=actor, **details, verdict=verdict)
        else:
            ledger.record(Action.REVIEW_UNDONE, actor=actor, **details)

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, record)
    for source_id in to_restore:  # Restoring may embed, so it happens after the commit.
        restore(actor=actor, source_id=source_id)
    with in_tenant(actor.tenant.id):
        return get_item(actor=actor, review_id=review_id, item_id=item_id)


def _block(item: ReviewItem, locked: LockedSource, *, actor: Actor) -> None:
    source, sampled = locked.source, item.chunk.version
    # If the newer version failed to index, the sampled version is still being served.
    serves_on = locked.failed and sampled.valid_until is None
    if serves_on or (locked.content and item.chunk.passage.text in locked.content.text):
        source.blocked_digests = [*source.blocked_digests, *sampled.content.text_digests()]
        # An undo must not bring back a source that someone had already taken out of use.
        if source.state not in Source.OUT_OF_USE or _blocking(source):
            item.blocked_version = source.latest
        take_out_of_use([locked], actor=actor, block=True)


def _blocking(source: Source) -> list[UUID]:
    """Return the ids of the items whose verdicts keep the source blocked."""
    if source.state != Source.State.BLOCKED:
        return []
    items = ReviewItem.objects.filter(chunk__passage__source=source, blocked_version=source.latest)
    return list(items.values_list("id", flat=True))
