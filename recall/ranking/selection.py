"""Which of the scored candidates make the answer, and why the others do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from recall.ranking.reading import Reading
from recall.ranking.rules import Rules, Step
from recall.ranking.scoring import Score

FEWEST_PLACES_TO_RESERVE_ONE = 3
NEARLY_ALL_TERMS = 0.9


class Miss(StrEnum):
    BELOW_FLOOR = "below_floor"
    BELOW_THRESHOLD = "below_threshold"
    OUTRANKED = "outranked"
    OVER_BUDGET = "over_budget"


@dataclass(frozen=True, kw_only=True)
class Selection:
    hits: list[Score]
    misses: list[tuple[Score, Miss]]
    """Best first."""
    silenced_above: float | None
    """Any floor higher than this would empty the answer. None when no floor would."""


def select(scores: Sequence[Score], reading: Reading, rules: Rules) -> Selection:
    """`scores` are best first. Neither the floor nor the threshold changes one."""
    silenced_above = _silenced_above(scores, reading)
    if rules.threshold is None and silenced_above is not None and silenced_above < rules.floor:
        misses = [(each, Miss.BELOW_FLOOR) for each in scores]
        return Selection(hits=[], misses=misses, silenced_above=silenced_above)

    hits = list(islice((each for each in scores if _passes(each, rules.threshold)), rules.top_k))
    if (turn := _turn_owed_a_place(scores, rules)) and turn not in hits:
        hits[-1] = turn
    chosen = set(map(id, hits))
    misses = [
        (each, Miss.OUTRANKED if _passes(each, rules.threshold) else Miss.BELOW_THRESHOLD)
        for each in scores
        if id(each) not in chosen
    ]
    return Selection(hits=hits, misses=misses, silenced_above=silenced_above)


def _silenced_above(scores: Sequence[Score], reading: Reading) -> float | None:
    """The floor judges by meaning, which misses a name, a code, and one sentence amid other prose."""
    candidates = [each.candidate for each in scores]
    if reading.speakers or any(
        each.identified or each.coverage >= NEARLY_ALL_TERMS or each.similarity is None for each in candidates
    ):
        return None
    return max((each.meaning for each in candidates), default=None)


def _passes(each: Score, threshold: float | None) -> bool:
    similarity = each.candidate.similarity
    return threshold is None or (similarity is not None and similarity >= threshold)


def _turn_owed_a_place(scores: Sequence[Score], rules: Rules) -> Score | None:
    """The best turn, if it is a sure match: one thing that the user said outweighs a fifth document."""
    if Step.RESERVED_PLACE not in rules.steps or rules.top_k < FEWEST_PLACES_TO_RESERVE_ONE:
        return None
    best = next((each for each in scores if each.candidate.turn), None)
    return best if best and best.candidate.meaning >= rules.knee and _passes(best, rules.threshold) else None
