"""Add up a passage's credits, and compute the vectors that follow from the sum.

The sum of queries is kept in whole numbers. It is therefore the same in any order of addition, and a credit
that an erasure takes back leaves no trace in it.
"""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from feedback.rules.credit import Cue, Share
from recall.embedders import Vectors

QuerySum = NDArray[np.int64]
QUERY_SUM_SCALE = 2**20

# These values were chosen on Banking77.
GAIN = 4
PRIOR_WEIGHT = 10_000
HANDICAP = 0.12
"""A shifted vector is closer to every query, not just to its own.

The vector is therefore scaled down by up to this share, so that its passage does not crowd out the passages
that have had no feedback.
"""
MAX_CUES, CUES_PER_TEACHER = 20, 2
MIN_CENTROID_WEIGHT = 1_000
UNKNOWN_ASKER = 0


class Recalled(NamedTuple):
    """This records one time that a passage was recalled, and who asked."""

    at: datetime
    asker: int


def asker_of(teacher_id: UUID, *, passage_id: UUID) -> int:
    """Return a checksum that tells a passage's askers apart, so that its lesson stores no person's id."""
    return zlib.crc32(teacher_id.bytes + passage_id.bytes) >> 1 or 1


class CuedBy(NamedTuple):
    """This records where a cue came from, in strings, as it is stored. The order of the fields sorts cues."""

    at: str
    credit: str
    """This is the id of the recall that earned the cue."""
    query: str
    """This is the id of the recall that supplies the query: the credited recall or the one it rephrased."""
    teacher: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CreditRecord:
    """This is a stored credit, read into memory. It says what one recall taught each of its passages."""

    recall_id: UUID
    since: int
    until: int
    at: datetime
    teacher_id: UUID | None
    live: bool
    failed_id: UUID | None
    shares: Sequence[Share]

    @property
    def queries(self) -> list[UUID]:
        """Return the ids of the recalls towards whose queries this credit moves its passages."""
        if not any(share.weight for share in self.shares):
            return []
        return [self.recall_id, self.failed_id] if self.failed_id else [self.recall_id]


def as_query_sum(queries: Sequence[Vectors]) -> QuerySum | None:
    return np.rint(np.multiply(queries, QUERY_SUM_SCALE)).astype(np.int64).sum(axis=0) if queries else None


@dataclass(slots=True, kw_only=True)
class Tally:
    """A tally is the sum of one passage's credits. It is stored as the passage's lesson."""

    count: int = 0
    bad_count: int = 0
    week: int
    score: float = 0.0
    capped_score: float = 0.0
    recalled: list[Recalled] = field(default_factory=list)
    weight: int = 0
    query_sum: QuerySum | None = None
    cued_by: list[CuedBy] = field(default_factory=list)

    def add(
        self, record: CreditRecord, share: Share, *, worth: float, query_sum: QuerySum | None, sign: int
    ) -> None:
        """Add a share of a credit, or take it back if `sign` is -1. `worth` is its effect on the score."""
        self.count += sign * (share.mark > 0)
        self.bad_count += sign * (share.mark < 0)
        self.score += sign * worth
        self.capped_score += sign * worth * abs(share.vote)
        if record.live:
            self._change_recalls(record, share, sign=sign)
        if share.weight:
            self.weight += sign * share.weight * (2 if record.failed_id else 1)
            self.add_to_query_sum(query_sum, weight=sign * share.weight)
        if share.cues:
            self._change_cues(record, share, sign=sign)

    def add_to_query_sum(self, query_sum: QuerySum | None, *, weight: int) -> None:
        if query_sum is not None:
            self.query_sum = (
                weight * query_sum if self.query_sum is None else self.query_sum + weight * query_sum
            )

    def _change_recalls(self, record: CreditRecord, share: Share, *, sign: int) -> None:
        asker = asker_of(record.teacher_id or record.recall_id, passage_id=share.passage_id)
        this, unattributed = Recalled(record.at, asker), Recalled(record.at, UNKNOWN_ASKER)
        if sign > 0:
            self.recalled.append(this)
        elif this in self.recalled:
            self.recalled.remove(this)
        elif unattributed in self.recalled:
            self.recalled.remove(unattributed)

    def count_each_asker_once(self) -> None:
        """Keep only the latest recall of each known asker."""
        latest = {each.asker: each for each in sorted(self.recalled) if each.asker != UNKNOWN_ASKER}
        self.recalled = [*latest.values(), *(each for each in self.recalled if each.asker == UNKNOWN_ASKER)]

    def _change_cues(self, record: CreditRecord, share: Share, *, sign: int) -> None:
        credit = str(record.recall_id)
        if sign < 0:
            self.cued_by = [cue for cue in self.cued_by if cue.credit != credit]
            return
        at, teacher = record.at.isoformat(), str(record.teacher_id or credit)
        for flag, query in ((Cue.OWN, record.recall_id), (Cue.FAILED, record.failed_id)):
            if share.cues & flag:
                self.cued_by.append(CuedBy(at=at, credit=credit, query=str(query), teacher=teacher))

    def latest_cues(self) -> list[CuedBy]:
        seen: Counter[str] = Counter()
        allowed = []
        for cue in sorted(self.cued_by, reverse=True):
            seen[cue.teacher] += 1
            if seen[cue.teacher] <= CUES_PER_TEACHER:
                allowed.append(cue)
        return allowed[:MAX_CUES]


@dataclass(frozen=True, kw_only=True)
class Shift:
    vector: Vectors
    window: int
    query_centroid: Vectors | None
    """This is the mean direction of the passage's queries.

    It is None until they weigh enough to search by.
    """


def shift(windows: Vectors, tally: Tally) -> Shift | None:
    """Move the passage's window that is nearest to its credited queries towards them.

    The move always starts from the original vector, so shifts do not accumulate from run to run.
    """
    if tally.query_sum is None or not tally.query_sum.any():
        return None
    query_sum = tally.query_sum / QUERY_SUM_SCALE
    window = int((windows @ query_sum).argmax())
    moved = windows[window] + GAIN * query_sum / (tally.weight + PRIOR_WEIGHT)
    length = 1 - HANDICAP * tally.weight / (tally.weight + PRIOR_WEIGHT)
    searchable = tally.cued_by or tally.weight >= MIN_CENTROID_WEIGHT
    return Shift(
        vector=length * moved / np.linalg.norm(moved),
        window=window,
        query_centroid=(query_sum / np.linalg.norm(query_sum)).astype(np.float32) if searchable else None,
    )
