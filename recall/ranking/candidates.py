"""The inputs of ranking: the candidate passages and the rules.

A recall makes about a hundred candidates, so their classes are structs, which cost less than dataclasses.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto
from uuid import UUID

from msgspec import Struct

_SENTENCE = re.compile(r"[^.!?\n\u3002\uff01\uff1f\u061f]+.?")
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")
_NO_VERSION = UUID(int=0)
MAX_TERMS_BESIDE_A_QUESTION = 4


class Turn(Struct, kw_only=True):
    stated: float
    """The estimated number of the turn's terms that are outside its questions."""
    asks: bool = False
    """Whether the turn holds a question."""
    speaker: str = ""
    role: str = ""
    position: int | None = None
    """The turn's position in its session."""
    version_id: UUID = _NO_VERSION
    start: int = 0
    """The place of the passage in the text of that version."""
    beside: tuple[UUID, ...] = ()
    """The passages, among the best matches, that are near this turn in its session."""

    @property
    def is_question(self) -> bool:
        """Return whether the turn says almost nothing apart from its questions."""
        return self.asks and self.stated <= MAX_TERMS_BESIDE_A_QUESTION

    @property
    def is_assistants(self) -> bool:
        return self.role == "assistant"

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


class Candidate(Struct, kw_only=True):
    passage_id: UUID
    chunk_id: UUID
    occurred_at: datetime
    similarity: float | None
    """The cosine between the query and the passage's best window.

    It is None if the query was not embedded.
    """
    meaning: float
    """The similarity clipped to [0, 1], and then adjusted for the conversation and for past feedback."""
    keywords: float = 0.0
    """The BM25 score, as a share of the most that the query could score."""
    coverage: float = 0.0
    """The weighted share of the query's terms that the passage holds. It is 0 if the terms prove nothing."""
    identified: bool = False
    """Whether the passage holds an order number, code or address from the query that few other passages hold.
    """
    dedupe_key: str | None = None
    """Candidates that a caller could not tell apart have the same key."""
    turn: Turn | None = None
    usage: float = 1.0
    """This multiplier is over 1 for a passage that has helped, and under 1 for one that has not."""
    recalled_often: bool = False
    """A passage that is recalled often is exempt from the penalty for age."""
    archived: bool = False
    withheld: Withheld | None = None
    fact: str | None = None
    """The category of a fact in the user's profile, or `summary`. Neither is ever a result."""
    may_follow_up: bool = False
    """Whether this is one of the latest turns that announce a change."""
    is_echo: bool = False
    """Whether the turn only repeats the query or a later turn, or is a reply that knew nothing."""

    @property
    def when(self) -> tuple[datetime, UUID]:
        """Return a key that sorts by time. Turns with one time sort in the order of their writing."""
        return self.occurred_at, self.chunk_id

    @property
    def is_left_out(self) -> bool:
        return self.withheld is Withheld.OUTDATED


def stated_terms(text: str, *, length: int) -> float:
    """Estimate how many of a turn's `length` keyword terms are outside its questions."""
    if not any(mark in text for mark in _QUESTION_MARKS):
        return length
    asked = sum(len(each) for each in _SENTENCE.findall(text) if each.endswith(_QUESTION_MARKS))
    return length * (1 - asked / len(text))


class Step(StrEnum):
    """The parts of ranking that a tenant can switch off.

    With all of them off, ranking uses cosine and age.
    """

    KEYWORDS = "keywords"
    FOLLOW_UPS = "follow_ups"
    NEIGHBOURS = "neighbours"
    SUBSTANCE = "substance"
    SPEAKERS = "speakers"
    DATES = "dates"
    GIVE_WAY = "give_way"
    RESERVED_PLACE = "reserved_place"
    USER_FIRST = "user_first"
    ECHOES = "echoes"
    QUOTES = "quotes"
    PROFILE = "profile"
    CHANGES = "changes"
    OVERVIEW = "overview"
    DISTILLED = "distilled"


@dataclass(frozen=True, kw_only=True)
class Rules:
    top_k: int
    floor: float
    """A recall returns nothing when no candidate's `meaning` reaches this value."""
    knee: float
    """A candidate whose `meaning` reaches this value is a confident match."""
    threshold: float | None = None
    """If this is set, it replaces the floor, and every hit must have at least this similarity."""
    now: datetime
    """The moment that the recall is about, in the recall's time zone."""
    recent: timedelta
    recency_penalty: float
    steps: frozenset[Step] = frozenset(Step)
