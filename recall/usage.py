"""What a passage's reception counts for. Scores age by whole weeks, so nothing drifts between runs."""

from datetime import UTC, datetime, timedelta

FIRST_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)
WEEK = timedelta(weeks=1)

HALF_STANDING = 10
"""A standing of this size, either way, has half of its greatest effect."""


def week_of(moment: datetime) -> int:
    return (moment - FIRST_MONDAY) // WEEK


def faded(score: float, *, weeks: int, half_life_days: int) -> float:
    return float(score * 0.5 ** (max(weeks, 0) * WEEK.days / half_life_days))


def multiplier(standing: float, *, boost: float, sink: float) -> float:
    """It nears `1 + boost` for a passage that keeps helping, and `1 - sink` for one that keeps failing."""
    return 1 + (boost if standing > 0 else sink) * standing / (abs(standing) + HALF_STANDING)
