"""What ranking needs to know of a passage."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    text: str
    length: int
    """In keyword terms."""
    speaker: str = ""
    beside: tuple[UUID, ...] = ()
    """The passages, among the best matches, that stand near it in its session."""


@dataclass(frozen=True, slots=True, kw_only=True)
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
    likeness: str | None = None
    """Equal for candidates that a caller could not tell apart."""
    turn: Turn | None = None
    usage: float = 1.0
    """A multiplier: over 1 for a passage that has served well, under 1 for one that has not."""
    recalled_often: bool = False
    """It is exempt from the recency cut."""
