"""How a tenant's recalls have gone lately, by day. Call these inside `in_tenant`."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Aggregate, Count, FloatField, Q, QuerySet
from django.db.models.functions import TruncDate
from django.utils import timezone

from feedback.models import Signal
from recall.models import Receipt

DAYS = 30


class Percentile(Aggregate):
    function = "percentile_cont"
    template = "%(function)s(%(share)s) WITHIN GROUP (ORDER BY %(expressions)s)"
    output_field = FloatField()


@dataclass(frozen=True, kw_only=True)
class Day:
    day: date
    recalls: int = 0
    empty: int = 0
    median: float | None = None
    p95: float | None = None
    good: int = 0
    bad: int = 0


def recent_days() -> list[Day]:
    """Live recalls only, oldest day first, today included."""
    start = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS - 1)
    recalls = _by_day(
        Receipt.objects.filter(at__gte=start, purpose=Receipt.Purpose.LIVE),
        recalls=Count("*"),
        empty=Count("id", filter=~Q(empty_reason="")),
        median=Percentile("milliseconds", share=0.5),
        p95=Percentile("milliseconds", share=0.95),
    )
    bad = Q(kind__in=Signal.BAD)
    signals = _by_day(
        Signal.objects.filter(at__gte=start), good=Count("id", filter=~bad), bad=Count("id", filter=bad)
    )
    days = [start.date() + timedelta(days=offset) for offset in range(DAYS)]
    return [Day(**{"day": day, **recalls.get(day, {}), **signals.get(day, {})}) for day in days]


def _by_day(rows: QuerySet[Any], **figures: Aggregate) -> dict[date, dict[str, Any]]:
    return {row["day"]: row for row in rows.values(day=TruncDate("at")).annotate(**figures)}
