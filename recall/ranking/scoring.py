"""Give documents and turns one comparable score. The benchmarks named here are in `benchmarks/quality`."""

from collections.abc import Mapping, Sequence
from datetime import MAXYEAR, MINYEAR, date
from enum import StrEnum
from itertools import takewhile
from uuid import UUID

from msgspec import Struct

from recall.ranking.candidates import Candidate, Rules, Step, Turn
from recall.ranking.query import QueryAnalysis
from recall.ranking.said import UNREAD, Said
from recall.ranking.wording import Intent
from recall.sentences import Span

# These values were chosen on the first five conversations of LoCoMo.
NEIGHBOUR_PULL = 0.5
NAMED_BONUS = 0.5
EMPTY_TURN_CUT = 0.35
TERMS_IN_A_FULL_TURN = 15
# This value was chosen on Banking77, with the user's own turns stored beside the documents.
KEPT_ABOVE_KNEE = 0.1
# This value was chosen on BEAM.
ASSISTANT_WEIGHT = 0.75

_PLAIN = frozenset((0.0, 1.0))
"""Most factors have one of these values, and rounding is slow."""


class Section(StrEnum):
    """The list of an answer in which a chunk is given."""

    RESULT = "result"
    QUOTE = "quote"
    PROFILE = "profile"
    SUMMARY = "summary"


class Score(Struct, kw_only=True):
    candidate: Candidate
    match: float
    neighbours: float = 0.0
    substance: float = 1.0
    speaker: float = 0.0
    date: float = 0.0
    recency: float = 1.0
    role: float = 1.0
    gave_way: float = 0.0
    said: Said = UNREAD
    section: Section = Section.RESULT
    quote: Span | None = None
    """The part of the chunk that the context quotes, if it is a turn or a fact."""
    changed: bool = False
    """Whether a later turn may have changed what this one says."""
    duplicates: tuple["Score", ...] = ()
    """The candidates that were dropped because a caller could not tell them from this one."""

    @property
    def relevance(self) -> float:
        """Return the score before turns give way to documents."""
        own = (self.match + self.neighbours) * self.substance * self.role * (1 + self.speaker + self.date)
        return own * self.recency * self.candidate.usage

    @property
    def total(self) -> float:
        return self.relevance - self.gave_way

    @property
    def parts(self) -> dict[str, float]:
        """Return every factor that went into the total, for a receipt or an explanation."""
        parts = {
            "meaning": self.candidate.meaning,
            "keywords": _keywords(self.candidate),
            "match": self.match,
            "neighbours": self.neighbours,
            "substance": self.substance,
            "role": self.role,
            "speaker": self.speaker,
            "date": self.date,
            "recency": self.recency,
            "usage": self.candidate.usage,
            "gave_way": self.gave_way,
        }
        return {name: value if value in _PLAIN else round(value, 4) for name, value in parts.items()}


def score(candidates: Sequence[Candidate], reading: QueryAnalysis, rules: Rules) -> list[Score]:
    """Return the scores, best first and without duplicates.

    A tie goes to the nearer, then the newer, passage.
    """
    # An id's number is much quicker to look up than the id.
    matches = {candidate.passage_id.int: match_of(candidate) for candidate in candidates}
    scores = sorted((_score(each, matches, reading, rules) for each in candidates), key=_order, reverse=True)
    scores = _without_repeats(scores)
    if Step.GIVE_WAY in rules.steps:
        _make_turns_give_way(scores, knee=rules.knee)
    return scores


def match(meaning: float, keywords: float) -> float:
    """Combine the semantic and keyword scores. Keywords matter less as the semantic score nears 1."""
    return meaning + (1 - meaning) * keywords


def match_of(candidate: Candidate) -> float:
    return match(candidate.meaning, _keywords(candidate))


def _keywords(candidate: Candidate) -> float:
    return (1 + candidate.keywords) / 2 if candidate.identified else candidate.keywords


def _score(candidate: Candidate, matches: Mapping[int, float], reading: QueryAnalysis, rules: Rules) -> Score:
    own = matches[candidate.passage_id.int]
    is_old = rules.now - candidate.occurred_at > rules.recent and not candidate.recalled_often
    recency = 1 - rules.recency_penalty * is_old
    if (turn := candidate.turn) is None:
        return Score(candidate=candidate, match=own, recency=recency)

    # "Yes, on Tuesday" matches nothing by itself: its subject is in the turns around it.
    best_beside = max([matches.get(each.int, 0.0) for each in turn.beside]) if turn.beside else 0.0
    on_date = bool(reading.periods) and Step.DATES in rules.steps and reading.names(_day_of(candidate, rules))
    is_second = (
        turn.is_assistants and reading.intent is not Intent.ASSISTANT and Step.USER_FIRST in rules.steps
    )
    return Score(
        candidate=candidate,
        match=own,
        neighbours=NEIGHBOUR_PULL * max(0.0, best_beside - own),
        substance=_substance(turn, candidate.meaning, rules) if Step.SUBSTANCE in rules.steps else 1.0,
        speaker=NAMED_BONUS * (reading.speakers == {turn.speaker}),
        date=NAMED_BONUS * on_date,
        recency=recency,
        role=ASSISTANT_WEIGHT if is_second else 1.0,
    )


def _day_of(candidate: Candidate, rules: Rules) -> date:
    is_ordinary = MINYEAR < candidate.occurred_at.year < MAXYEAR
    return (
        candidate.occurred_at.astimezone(rules.now.tzinfo) if is_ordinary else candidate.occurred_at
    ).date()


def _substance(turn: Turn, meaning: float, rules: Rules) -> float:
    """Return a factor that demotes a turn that is very short or only asks, since it answers few questions.

    The penalty fades out above the knee, so that a turn with the very words of the query still comes first.
    """
    if not (turn.speaker or turn.is_question):
        return 1.0  # With an assistant, people state facts in few words, and inside their questions.
    emptiness = max(0.0, 1 - turn.stated / TERMS_IN_A_FULL_TURN)
    doubt = min(1.0, (1 - meaning) / (1 - rules.knee))
    return 1 - EMPTY_TURN_CUT * emptiness * doubt


def _without_repeats(scores: list[Score]) -> list[Score]:
    best: dict[str | UUID, Score] = {}
    for each in scores:
        # The same words may stand in an outdated answer and in a current one.
        dedupe_key = None if each.candidate.withheld else each.candidate.dedupe_key
        if (kept := best.setdefault(dedupe_key or each.candidate.passage_id, each)) is not each:
            kept.duplicates += (each,)
    return list(best.values())


def _make_turns_give_way(scores: list[Score], *, knee: float) -> None:
    """Demote all but the best turn, so that conversations about a document do not outrank the document."""
    sure = list(takewhile(lambda each: each.total > knee, scores))
    for each in [each for each in sure if each.candidate.turn and not each.candidate.is_left_out][1:]:
        each.gave_way = (each.total - knee) * (1 - KEPT_ABOVE_KNEE)
    scores[: len(sure)] = sorted(sure, key=_order, reverse=True)


def _order(each: Score) -> tuple[object, ...]:
    candidate = each.candidate
    return each.total, candidate.similarity or 0.0, candidate.occurred_at, candidate.chunk_id
