"""The types that a recall returns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from recall.ranking import Miss


class EmptyReason(StrEnum):
    NO_MEMORY = "no_memory"
    BELOW_FLOOR = "below_floor"
    BELOW_THRESHOLD = "below_threshold"
    OVER_BUDGET = "over_budget"


class Basis(StrEnum):
    """Whether what an answer drew on is still true, as far as memory knows."""

    CURRENT = "current"
    STALE = "stale"
    UNKNOWN = "unknown"
    WITHHELD = "withheld"
    """Only the question of a pair is given, because its answer is outdated or private."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """A chunk that a recall returns, with its scores and the labels of its source."""

    chunk_id: UUID
    similarity: float | None
    score: float
    parts: Mapping[str, Any]
    source_id: UUID
    version_id: UUID
    external_id: str | None
    collection: str
    kind: str
    version: int
    title: str
    origin: str
    text: str
    start: int
    end: int
    page: int | None
    heading: str
    occurred_at: datetime
    user_id: str | None
    case_id: str | None
    metadata: Mapping[str, Any]
    turn: Mapping[str, Any] | None
    role: str
    speaker: str
    session: UUID | None
    position: int | None
    basis: Basis | None


@dataclass(frozen=True, kw_only=True)
class NearMiss:
    result: Result
    reason: Miss


@dataclass(frozen=True, kw_only=True)
class Answer:
    recall_id: UUID
    embedder: str
    results: list[Result]
    context: str | None
    empty_reason: EmptyReason | None
    degraded: bool
    near_misses: Sequence[NearMiss] = ()
    """These are filled in only with `explain`, and a receipt does not keep them."""
    from_archive: Collection[UUID] = ()
    """The ids of the sources whose results were found in the archive."""
