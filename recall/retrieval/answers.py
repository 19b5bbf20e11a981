"""The types that a recall returns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from enum import StrEnum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from msgspec import Struct

from recall.ranking import Miss
from recall.ranking.scoring import Section

_SECTIONS = {section.value: section for section in Section}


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


class Result(Struct, kw_only=True):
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
    noticed_in: Mapping[str, Any] | None = None
    """For a fact, the `source_id` and `external_id` of the turn in which it was said."""
    cites: Sequence[str] | None = None
    """For a text that a language model wrote, the ids of the turns that are its evidence."""

    # A receipt keeps how a chunk was given among its `parts`, which the receipt's digest covers.
    @property
    def section(self) -> Section:
        return _SECTIONS[self.parts.get("section", "result")]

    @property
    def quote(self) -> str:
        """Return the part of the text that the context holds."""
        start, end = self.parts.get("quote", (0, None))
        return self.text[start:end]

    @property
    def changed(self) -> bool:
        return bool(self.parts.get("changed"))


@dataclass(frozen=True, kw_only=True)
class NearMiss:
    result: Result
    reason: Miss


@dataclass(frozen=True, kw_only=True)
class Answer:
    recall_id: UUID
    embedder: str
    given: list[Result]
    """The results, followed by the facts and the further quotes."""
    context: str | None
    empty_reason: EmptyReason | None
    degraded: bool
    near_misses: Sequence[NearMiss] = ()
    """These are filled in only with `explain`, and a receipt does not keep them."""
    from_archive: Collection[UUID] = ()
    """The ids of the sources whose results were found in the archive."""

    @property
    def results(self) -> list[Result]:
        return self._of(Section.RESULT)

    @property
    def quotes(self) -> list[Result]:
        return self._of(Section.QUOTE)

    @property
    def profile(self) -> list[Result]:
        return self._of(Section.PROFILE)

    @property
    def summary(self) -> list[Result]:
        return sorted(self._of(Section.SUMMARY), key=lambda each: (each.occurred_at, each.source_id))

    def _of(self, section: Section) -> list[Result]:
        return [each for each in self.given if each.section is section]


def local_time(moment: datetime, time_zone: str | None) -> datetime:
    """Return the moment in a time zone. The years 1 and 9999 stay in UTC, since they could overflow."""
    return moment.astimezone(ZoneInfo(time_zone) if time_zone and MINYEAR < moment.year < MAXYEAR else UTC)
