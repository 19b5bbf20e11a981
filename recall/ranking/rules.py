"""What differs from one recall to the next, by embedder, tenant or request."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum


class Step(StrEnum):
    """The parts of ranking that a tenant can switch off. With none of them, it goes by cosine and age."""

    KEYWORDS = "keywords"
    FOLLOW_UPS = "follow_ups"
    NEIGHBOURS = "neighbours"
    SUBSTANCE = "substance"
    SPEAKERS = "speakers"
    DATES = "dates"
    GIVE_WAY = "give_way"
    RESERVED_PLACE = "reserved_place"


@dataclass(frozen=True, kw_only=True)
class Rules:
    top_k: int
    floor: float
    """The answer is empty when no candidate's meaning reaches this."""
    knee: float
    """The meaning from which a match is a sure one."""
    threshold: float | None = None
    """The least similarity of each hit. It takes the floor's place."""
    now: datetime
    recent: timedelta
    recency_penalty: float
    steps: frozenset[Step] = frozenset(Step)
