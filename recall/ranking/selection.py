"""Choose the results from the scored candidates, and give a reason for each candidate that is left out."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    DISPLACED = "displaced"
    """It had the last place, which went to the turn that is owed one."""
    OFF_TOPIC = "off_topic"
    """Keywords lift it over the floor, but no candidate reaches the floor by meaning."""
    FAR_BEHIND = "far_behind"
    OTHER_PERIOD = "other_period"
    DUPLICATE = "duplicate"
    NO_ROOM = "no_room"
    """It is a fact or a summary's line, and the person's budget was spent."""
    ALREADY_SAID = "already_said"
    NOT_CHOSEN = "not_chosen"
    """It is a fact or a summary's line that the query did not call for."""

    @property
    def published(self) -> "Miss":
        """Return the reason as the API gives it, which has one word for every way of matching too little."""
        return self if self in PUBLISHED_MISSES else Miss.BELOW_FLOOR


PUBLISHED_MISSES = (
    *(Miss.BELOW_FLOOR, Miss.BELOW_THRESHOLD, Miss.OUTRANKED, Miss.OVER_BUDGET),
    *(Miss.OUTDATED, Miss.ECHO, Miss.DISPLACED),
)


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
    passed_over: Mapping[UUID, Miss] = field(default_factory=dict)
    """This says, by chunk, why a fact or a summary's line is not among the extras."""
    private: Collection[UUID] = ()
    """These chunks were never scored, because they may repeat another user's private text."""

    def with_extras(self, extras: Sequence[Score], *, passed_over: Mapping[UUID, Miss]) -> "Selection":
        return replace(self, extras=extras, passed_over={**self.passed_over, **passed_over})

    def left_out(self, given: Collection[UUID]) -> Iterator[tuple[Score, Miss]]:
        """Yield every scored candidate with its reason, best first, but for the chunks that were `given`."""
        reasons = {
            **self.passed_over,
            **{each.candidate.chunk_id: miss for each, miss in self.misses},
            **{each.candidate.chunk_id: Miss.OVER_BUDGET for each in (*self.hits, *self.extras)},
        }
        for each in self.scores:
            if each.candidate.chunk_id not in given:
                yield each, reasons.get(each.candidate.chunk_id, Miss.NOT_CHOSEN)
            yield from ((duplicate, Miss.DUPLICATE) for duplicate in each.duplicates)


def select(scores: Sequence[Score], reading: QueryAnalysis, rules: Rules) -> Selection:
    """Choose the results from `scores`, which are best first."""
    eligible = [each for each in scores if not each.candidate.fact]
    current = [each for each in eligible if not each.candidate.is_left_out]
    if rules.threshold is None:
        qualified, too_weak = _with_a_reason(current, reading, rules)
    else:
        qualified = [each for each in current if _reaches(each.candidate, rules.threshold)]
        too_weak = Miss.BELOW_THRESHOLD
    qualified = [each for each in qualified if not each.candidate.is_echo]
    hits, displaced = qualified[: rules.top_k], None
    if (turn := _turn_owed_a_place(qualified, rules)) and turn not in hits:
        displaced, hits[-1] = hits[-1], turn
    chosen, passed = set(map(id, hits)), set(map(id, qualified))

    def why_missed(score: Score) -> Miss:
        if id(score) in passed:
            return Miss.DISPLACED if score is displaced else Miss.OUTRANKED
        if score.candidate.is_echo:
            return Miss.ECHO
        if score.candidate.is_left_out:
            return Miss.OUTDATED
        is_plainly_weak = too_weak in (Miss.OFF_TOPIC, Miss.FAR_BEHIND) and score.match < rules.floor
        return Miss.BELOW_FLOOR if is_plainly_weak else too_weak

    misses = [(each, why_missed(each)) for each in eligible if id(each) not in chosen]
    weak_facts = {
        each.candidate.chunk_id: Miss.BELOW_THRESHOLD
        for each in scores
        if rules.threshold is not None and each.candidate.fact
        if not _reaches(each.candidate, rules.threshold)
    }
    return Selection(hits=hits, misses=misses, scores=scores, qualified=qualified, passed_over=weak_facts)


def holds_the_query(candidate: Candidate) -> bool:
    """Return whether the candidate's words prove a match.

    Vectors miss codes, and single sentences in long text.
    """
    return candidate.identified or candidate.coverage >= NEARLY_ALL_TERMS


def _with_a_reason(scores: Sequence[Score], reading: QueryAnalysis, rules: Rules) -> tuple[list[Score], Miss]:
    """Return the scores that have their own reason to be results, and the test that the others failed."""
    candidates = [each.candidate for each in scores]
    degraded = any(each.similarity is None for each in candidates)
    on_topic = any(each.meaning >= rules.floor or holds_the_query(each) for each in candidates)
    if not (scores and (on_topic or degraded or reading.speakers or reading.is_about_periods)):
        return [], Miss.OFF_TOPIC
    if reading.is_about_periods and (dated := [each for each in scores if each.date]):
        return dated, Miss.OTHER_PERIOD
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
    ], Miss.FAR_BEHIND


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
