from uuid import UUID

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import JSONObject

from audit.listing import Listing
from audit.models import Review, ReviewItem
from tenants.errors import NotFound
from tenants.roles import Actor, Permission


def list_reviews(*, actor: Actor) -> Listing[Review]:
    """Newest first, each with its `tally`."""
    actor.require(Permission.READ_LEARNING)
    return Listing(tables=[_tallied()], key=("id",), descending=True)


def get_review(*, actor: Actor, review_id: UUID) -> Review:
    actor.require(Permission.READ_LEARNING)
    review = _tallied().filter(id=review_id).first()
    if review is None:
        raise NotFound("There is no such review.")
    return review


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


def _tallied() -> QuerySet[Review]:
    verdicts = {"unjudged": "", **{verdict: verdict for verdict in ReviewItem.Verdict.values}}
    counts = {name: Count("items", filter=Q(items__verdict=verdict)) for name, verdict in verdicts.items()}
    return Review.objects.annotate(tally=JSONObject(**counts))
