"""Choosing the chunks of a coherence review."""

import random
from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db.models import Count, F, Max, Min, OuterRef, Q, QuerySet, Subquery

from audit.models import Review, ReviewItem
from recall.models import Chunk, Lesson, Passage, Source
from recalld_core.errors import NotFound
from recalld_core.listing import Listing
from tenants.roles import Actor, Permission

UNJUDGED = "unjudged"

POOL = 5
"""How many of the most used, and of the worst received, are candidates for each place in the sample."""
OFTEN = 5
LONG_DAYS = 90
OLDEST_DAYS = 730


def list_reviews(*, actor: Actor) -> Listing[Review]:
    """Newest first, each with its `tally`."""
    actor.require(Permission.READ_LEARNING)
    return Listing(tables=[Review.objects.all()], key=("id",), load=_with_tallies, descending=True)


def get_review(*, actor: Actor, review_id: UUID) -> Review:
    actor.require(Permission.READ_LEARNING)
    review = Review.objects.filter(id=review_id).first()
    if review is None:
        raise NotFound("There is no such review.")
    return _with_tallies([review])[0]


def review_items(*, actor: Actor, review_id: UUID) -> Listing[ReviewItem]:
    review = get_review(actor=actor, review_id=review_id)
    return Listing(tables=[items_in_full().filter(review=review)], key=("position",))


def get_item(*, actor: Actor, review_id: UUID, item_id: UUID) -> ReviewItem:
    actor.require(Permission.READ_LEARNING)
    item = items_in_full().filter(review_id=review_id, id=item_id).first()
    if item is None:
        raise NotFound("This review has no such item.")
    return item


def items_in_full() -> QuerySet[ReviewItem]:
    joined = ReviewItem.objects.select_related("chunk__passage", "chunk__version__source")
    return joined.defer("chunk__version__text")


def is_blocked(item: ReviewItem) -> bool:
    """Whether the item's source is now out of use, with the sampled text blocked."""
    version = item.chunk.version
    return version.source.state == Source.State.BLOCKED and version.sha256 in version.source.blocked_digests


def _with_tallies(reviews: list[Review]) -> list[Review]:
    rows = (
        ReviewItem.objects.filter(review__in=reviews)
        .values_list("review_id", "verdict")
        .annotate(Count("id"))
    )
    counts = {(review_id, verdict or UNJUDGED): count for review_id, verdict, count in rows}
    for review in reviews:
        review.tally = {
            name: counts.get((review.id, name), 0) for name in (UNJUDGED, *ReviewItem.Verdict.values)
        }
    return reviews


def sample(size: int, *, now: datetime) -> list[ReviewItem]:
    """Unsaved items, the weightiest first. Each is drawn with a chance in proportion to its weight."""
    candidates = _items(_candidates(size), now=now)
    drawn = sorted(candidates, key=lambda item: random.expovariate(_weight(item)))[:size]
    return sorted(drawn, key=_weight, reverse=True)


def _weight(item: ReviewItem) -> float:
    return (1 + item.usage + 2 * item.bad) * (1 + min(item.unverified_days, OLDEST_DAYS) / LONG_DAYS)


def _candidates(size: int) -> set[UUID]:
    """A pool, because in a large memory the unused would outweigh the used by their number alone."""
    used = Lesson.in_force().filter(passage__live=True).values_list("passage_id", flat=True)
    confirmed = ReviewItem.objects.filter(chunk__passage=OuterRef("id"), verdict=ReviewItem.Verdict.RIGHT)
    documents = Passage.objects.filter(live=True, source__kind=Source.Kind.DOCUMENT).alias(
        confirmed_at=Subquery(confirmed.order_by("-judged_at").values("judged_at")[:1])
    )
    return {
        *used.filter(count__gt=0).order_by("-count")[: POOL * size],
        *used.filter(bad_count__gt=0).order_by("-bad_count")[: POOL * size],
        *documents.order_by(F("confirmed_at").asc(nulls_first=True), "id").values_list("id", flat=True)[
            : 2 * size
        ],
    }


def _items(passage_ids: Collection[UUID], *, now: datetime) -> list[ReviewItem]:
    lessons = Lesson.in_force().filter(passage_id__in=passage_ids)
    usage = {row[0]: row[1:] for row in lessons.values_list("passage_id", "count", "bad_count")}
    dated = Passage.objects.filter(id__in=passage_ids).annotate(
        written=Min("chunks__version__valid_from"),
        confirmed=Max(
            "chunks__review_items__judged_at",
            filter=Q(chunks__review_items__verdict=ReviewItem.Verdict.RIGHT),
        ),
    )
    known_good = {row[0]: row[1] or row[2] for row in dated.values_list("id", "confirmed", "written")}
    current = Chunk.objects.filter(
        passage_id__in=passage_ids, version__valid_from__isnull=False, version__valid_until=None
    ).exclude(version__expires_at__lte=now)
    items = []
    for chunk in current.order_by("passage_id", "start").distinct("passage_id"):
        good, bad = usage.get(chunk.passage_id, (0, 0))
        days = max((now - known_good[chunk.passage_id]).days, 0)
        reasons = {
            ReviewItem.Reason.HIGH_USAGE: good >= OFTEN,
            ReviewItem.Reason.LONG_UNVERIFIED: days >= LONG_DAYS,
            ReviewItem.Reason.BADLY_RECEIVED: 3 * bad > good,
        }
        why = [reason.value for reason, holds in reasons.items() if holds]
        items.append(ReviewItem(chunk=chunk, usage=good, bad=bad, unverified_days=days, reasons=why))
    return items
