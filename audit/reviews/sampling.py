"""Choose the chunks that a person compares with their originals in a coherence review."""

import random
from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db.models import F, Max, Min, OuterRef, Q, Subquery

from audit.models import ReviewItem
from recall.models import Chunk, Lesson, Passage, Source

POOL = 5
"""For each place in the sample, this many of the most used and of the worst rated passages are candidates."""
OFTEN = 5
LONG_DAYS = 90
OLDEST_DAYS = 730


def sample(size: int, *, now: datetime) -> list[ReviewItem]:
    """Draw unsaved items at random in proportion to their weights, and return them heaviest first."""
    candidates = _items(_candidates(size), now=now)
    drawn = sorted(candidates, key=lambda item: random.expovariate(_weight(item)))[:size]
    return sorted(drawn, key=_weight, reverse=True)


def _weight(item: ReviewItem) -> float:
    return (1 + item.usage + 2 * item.bad) * (1 + min(item.unverified_days, OLDEST_DAYS) / LONG_DAYS)


def _candidates(size: int) -> set[UUID]:
    """Choose the pool to draw from.

    In a large memory, unused passages would otherwise win by sheer number.
    """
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
