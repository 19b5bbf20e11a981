"""Choose the results from the scored candidates, and give a reason for each candidate that is left out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from uuid import UUID

from recall.ranking.candidates import Candidate, Rules, Step
from recall.ranking.query import QueryAnalysis
from recall.ranking.scoring import Score

MIN_PLACES_TO_RESERVE_ONE = 3
NEARLY_ALL_TERMS = 0.9
SHARE_OF_BEST_MATCH = 0.3
"""A match that is weaker than this share of the best is left out, also where the floor is lower."""
# A turn that its context supports may be under the floor by this share of the distance from the floor to the
# knee. The values were chosen on LoCoMo.
SLACK_IN_CONTEXT, SLACK_FOR_NAMED_SPEAKER = 0.5, 0.75


class Miss(StrEnum):
    BELOW_FLOOR = "below_floor"
    BELOW_THRESHOLD = "below_threshold"
    OUTRANKED = "outranked"
    OVER_BUDGET = "over_budget"
    OUTDATED = "outdated"
    ECHO = "echo"


@dataclass(frozen=True, kw_only=True)
class Selection:
    hits: list[Score]
    misses: list[tuple[Score, Miss]]
    """The candidates that were left out, best first, each with the reason."""
    scores: Sequence[Score]
    """Every candidate, best first. Facts are among them, though they are neither hits nor misses."""
    qualified: Sequence[Score]
    """The candidates that have a reason to be results, best first."""
    extras: Sequence[Score] = ()
    """The facts and the further quotes that the context holds besides the hits."""

    def with_extras(self, extras: Sequence[Score]) -> "Selection":
        return replace(self, extras=extras)


def select(scores: Sequence[Score], reading: QueryAnalysis, rules: Rules) -> Selection:
    """Choose the results from `scores`, which are best first."""
    eligible = [each for each in scores if not each.candidate.fact]
    current = [each for each in eligible if not each.candidate.is_left_out]
    if rules.threshold is None:
        qualified, too_weak = _with_a_reason(current, reading, rules), Miss.BELOW_FLOOR
    else:
        qualified = [each for each in current if _reaches(each.candidate, rules.threshold)]
        too_weak = Miss.BELOW_THRESHOLD
    qualified = [each for each in qualified if not each.candidate.is_echo]
    hits = qualified[: rules.top_k]
    if (turn := _turn_owed_a_place(qualified, rules)) and turn not in hits:
        hits[-1] = turn
    chosen, passed = set(map(id, hits)), set(map(id, qualified))

    def why_missed(score: Score) -> Miss:
        if id(score) in passed:
            return Miss.OUTRANKED
        if score.candidate.is_echo:
            return Miss.ECHO
        return Miss.OUTDATED if score.candidate.is_left_out else too_weak

    misses = [(each, why_missed(each)) for each in eligible if id(each) not in chosen]
    return Selection(hits=hits, misses=misses, scores=scores, qualified=qualified)


def holds_the_query(candidate: Candidate) -> bool:
    """Return whether the candidate's words prove a match.

    Vectors miss codes, and single sentences in long text.
    """
    return candidate.identified or candidate.coverage >= NEARLY_ALL_TERMS


def _with_a_reason(scores: Sequence[Score], reading: QueryAnalysis, rules: Rules) -> list[Score]:
    """Keep the scores that have their own reason to be results. None has one if the query is off topic."""
    candidates = [each.candidate for each in scores]
    degraded = any(each.similarity is None for each in candidates)
    on_topic = any(each.meaning >= rules.floor or holds_the_query(each) for each in candidates)
    if not (scores and (on_topic or degraded or reading.speakers or reading.is_about_periods)):
        return []
    if reading.is_about_periods and (dated := [each for each in scores if each.date]):
        return dated
    least = max(rules.floor, SHARE_OF_BEST_MATCH * max(each.match for each in scores))
    matching = {
        each.candidate.passage_id: each.candidate
        for each in scores
        if each.match >= least
        or holds_the_query(each.candidate)
        or (each.candidate.similarity is None and each.match > 0)
    }
    wanted = {*matching, *_replies(candidates, matching.values())}
    return [
        each
        for each in scores
        if each.candidate.passage_id in wanted
        or (each.speaker and reading.is_about_speakers)
        or _matches_in_context(each, least=least, knee=rules.knee)
    ]


def _replies(candidates: Sequence[Candidate], questions: Iterable[Candidate]) -> Iterator[UUID]:
    """Yield the reply to each question, since a reply like "Tuesday, please" matches nothing by itself."""
    for question in questions:
        if (asked := question.turn) and asked.is_question:
            later = [
                (turn.position, each.passage_id)
                for each in candidates
                if (turn := each.turn) and question.passage_id in turn.beside and turn.follows(asked)
            ]
            if later:
                yield min(later)[1]


def _matches_in_context(score: Score, *, least: float, knee: float) -> bool:
    """Return whether neighbours or a named speaker lift a turn over the floor.

    It must come close by itself.
    """
    slack = (SLACK_FOR_NAMED_SPEAKER if score.speaker or score.date else SLACK_IN_CONTEXT) * max(
        0.0, knee - least
    )
    lifted = (score.match + score.neighbours) * (1 + score.speaker + score.date)
    return score.candidate.meaning > max(0.0, least - slack) and lifted >= least


def _reaches(candidate: Candidate, threshold: float) -> bool:
    return candidate.similarity is not None and candidate.similarity >= threshold


def _turn_owed_a_place(qualified: Sequence[Score], rules: Rules) -> Score | None:
    """Return the best turn if it is a confident match, since the user's words outweigh another document."""
    if Step.RESERVED_PLACE not in rules.steps or rules.top_k < MIN_PLACES_TO_RESERVE_ONE:
        return None
    best = next((each for each in qualified if each.candidate.turn), None)
    return best if best and best.candidate.meaning >= rules.knee else None
