"""What ranking needs to know of a passage.

A recall makes a hundred of each, so they are not frozen: that would triple the time to make one.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto
from uuid import UUID

_SENTENCE = re.compile(r"[^.!?\n\u3002\uff01\uff1f\u061f]+.?")
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")
MOST_TERMS_BESIDE_A_QUESTION = 4


@dataclass(slots=True, kw_only=True)
class Turn:
    stated: float
    """As `stated_terms` gives it."""
    asks: bool = False
    """Whether it holds a question."""
    speaker: str = ""
    role: str = ""
    position: int | None = None
    """Its place in its session."""
    beside: tuple[UUID, ...] = ()
    """The passages, among the best matches, that stand near it in its session."""

    @property
    def is_question(self) -> bool:
        """Whether it says next to nothing outside its questions."""
        return self.asks and self.stated <= MOST_TERMS_BESIDE_A_QUESTION

    def follows(self, other: "Turn") -> bool:
        """Say whether this turn comes after a nearby one, and from somebody else."""
        is_later = (self.position or 0) > (other.position or 0)
        return is_later and (self.role, self.speaker) != (other.role, other.speaker)


class Withheld(Enum):
    """Why a chunk of an answer, or the answer's part of it, cannot be a result."""

    OUTDATED = auto()
    """The answer rests on a passage that has since changed."""
    PRIVATE = auto()
    """The answer may repeat the private text of another user of the case."""
    AFTER_THE_QUESTION = auto()
    """The chunk opens a question-and-answer pair. The user's question can still be recalled."""


@dataclass(slots=True, kw_only=True)
class Candidate:
    passage_id: UUID
    chunk_id: UUID
    occurred_at: datetime
    similarity: float | None
    """The best window's cosine with the query. None when the query could not be embedded."""
    meaning: float
    """That cosine within [0, 1], or more if the conversation or past feedback makes the match plainer."""
    keywords: float = 0.0
    """BM25, as a share of the most that the query could score."""
    coverage: float = 0.0
    """The share of the query's terms, by weight, that it holds at all. 0 if they tell nothing."""
    identified: bool = False
    """It holds an order number, a code or an address from the query that few other passages hold."""
    dedupe_key: str | None = None
    """Equal for candidates that a caller could not tell apart."""
    turn: Turn | None = None
    usage: float = 1.0
    """A multiplier: over 1 for a passage that has served well, under 1 for one that has not."""
    recalled_often: bool = False
    """It is exempt from the recency cut."""
    archived: bool = False
    withheld: Withheld | None = None

    @property
    def is_left_out(self) -> bool:
        return self.withheld is Withheld.OUTDATED


def stated_terms(text: str, *, length: int) -> float:
    """About how many of a turn's `length` keyword terms stand outside its questions."""
    if not any(mark in text for mark in _QUESTION_MARKS):
        return length
    asked = sum(len(each) for each in _SENTENCE.findall(text) if each.endswith(_QUESTION_MARKS))
    return length * (1 - asked / len(text))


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
