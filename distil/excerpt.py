"""What the model is shown in one request, and what it proposes in return. This is plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from uuid import UUID

Inputs = Mapping[UUID, UUID]
"""This maps the id of each turn that a text was made from to the id of the version that was read."""


@dataclass(frozen=True, kw_only=True)
class Message:
    """A turn, or one half of a pair."""

    turn_id: UUID
    role: str
    speaker: str
    text: str
    day: date
    """The day on which it was said, in the user's time zone."""
    by_user: bool
    citable: bool = True
    """An answer that was drawn from memory is only context, since its basis may change."""


@dataclass(frozen=True, kw_only=True)
class Earlier:
    """A stored fact or summary line, which the model may replace."""

    source_ids: Sequence[UUID]
    """A fact that was stated several times has several sources."""
    text: str
    occurred_at: datetime
    cites: Sequence[UUID]
    inputs: Inputs


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    messages: Sequence[Message]
    facts: Mapping[str, Earlier] = field(default_factory=dict)
    lines: Mapping[str, Earlier] = field(default_factory=dict)
    """Facts and lines are keyed by the labels under which the model sees them."""
    user_id: str | None = None
    language: str = "english"


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """A fact or a summary line as the model wrote it. Nothing in it has been checked."""

    is_fact: bool
    text: str
    quote: str = ""
    numbers: Sequence[int] = ()
    """A line cites messages by their numbers, which start at 1."""
    replaces: Sequence[str] = ()
    private: bool = False


@dataclass(frozen=True, kw_only=True)
class Proven:
    """A proposal that its evidence bears out."""

    is_fact: bool
    text: str
    quote: str | None
    cites: Sequence[UUID]
    """The last of these turns gives the text its date and its metadata."""
    replaces: Sequence[Earlier]
    borrows: Sequence[Earlier]
    """The text has words of these earlier texts, and so depends on their turns too."""
    private: bool
