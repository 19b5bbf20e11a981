"""Turn a passage's feedback into an effect on its rank.

Scores age by whole weeks, so that rankings do not drift between scoring runs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

FIRST_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)
WEEK = timedelta(weeks=1)

HALF_EFFECT_SCORE = 10
"""A feedback score of this size, positive or negative, has half of the greatest possible effect."""

# These values were chosen on Banking77. See benchmarks/learning.
LEAST_COSINE = 0.7
DISCOUNT = 0.08
FALLOFF = 12
"""A past query's support for a passage is its cosine with the new query, raised to this power."""
OUTVOTED_AT = 2
"""A passage's feedback is ignored when another passage has over this many times as much support."""
AS_NEAR = 0.05
"""A cue is a past query that the passage answered. Cues within this cosine of the nearest count together."""

DRAWN_IN = 12
"""This many passages become candidates because their past queries are most like the new query."""
CUE_WEIGHT = 3_000
"""One cue stands for this much credit, in thousandths, which equals that of feedback naming the chunk."""

_Key = TypeVar("_Key")


def week_of(moment: datetime) -> int:
    return (moment - FIRST_MONDAY) // WEEK


def faded(score: float, *, weeks: int, half_life_days: int) -> float:
    return float(score * 0.5 ** (max(weeks, 0) * WEEK.days / half_life_days))


def multiplier(capped_score: float, *, boost: float, sink: float) -> float:
    """Return the factor by which feedback changes a passage's score.

    It nears `1 + boost` for a passage that keeps helping, and `1 - sink` for one that keeps failing.
    """
    return 1 + (boost if capped_score > 0 else sink) * capped_score / (abs(capped_score) + HALF_EFFECT_SCORE)


@dataclass(slots=True, kw_only=True)
class Taught:
    """A passage's feedback, measured against one query.

    Each vector is given as its cosine with that query.
    """

    shifted: float
    query_centroid: float
    cues: Sequence[float]
    weight: int
    private: bool = False
    """The passage belongs to one user, so other people's votes do not overrule its lesson."""
    eligible: bool = True
    """Only a passage that the recall can return may outvote another."""

    @property
    def support(self) -> float:
        """Estimate how much of the passage's credit was earned by this very question."""
        by_cues = CUE_WEIGHT * sum(cue**FALLOFF for cue in self.cues if cue >= LEAST_COSINE)
        return max(self.weight * max(self.query_centroid, 0.0) ** FALLOFF, by_cues)


def learned_cosines(lessons: Mapping[_Key, Taught]) -> dict[_Key, float]:
    """Give the cosine that stands in for each passage's own. A passage that is outvoted is left out.

    One vote lifts a passage almost as far as twenty do, so that memory learns quickly. Where votes
    disagree, the lift therefore cannot decide, and the credit behind it is compared.
    """
    rivals = {key: each.support for key, each in lessons.items() if each.eligible and not each.private}
    strongest = max(rivals, key=rivals.__getitem__, default=None)
    contested = max(rivals.values(), default=0.0) / OUTVOTED_AT
    cosines = {}
    for key, each in lessons.items():
        needed = 0.0 if key == strongest or each.private else contested
        found = [each.shifted] if each.weight >= needed else []
        best_cue = max(each.cues, default=0.0)
        if (
            best_cue >= LEAST_COSINE
            and CUE_WEIGHT * sum(cue >= best_cue - AS_NEAR for cue in each.cues) >= needed
        ):
            found.append(best_cue - DISCOUNT)
        if found:
            cosines[key] = max(found)
    return cosines
