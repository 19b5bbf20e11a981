"""Read coherence reviews and their items, which are the sampled chunks that a person checks."""

from uuid import UUID

from django.db.models import Count, QuerySet

from audit.models import Review, ReviewItem
from recall.models import Source
from recalld_core.errors import NotFound
from recalld_core.listing import Listing
from tenants.roles import Actor, Permission

UNJUDGED = "unjudged"


def list_reviews(*, actor: Actor) -> Listing[Review]:
    """List the reviews, newest first, each with its `tally`."""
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
    """Return whether the item's source is now out of use, with the sampled text blocked."""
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
