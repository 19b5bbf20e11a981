"""Ordering candidates by cosine and age."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from recall.results import Scored


@dataclass(frozen=True)
class Candidate:
    chunk_id: UUID
    similarity: float
    occurred_at: datetime


def rank(
    candidates: Iterable[Candidate], *, now: datetime, recent: timedelta, penalty: float
) -> list[Scored]:
    def scored(candidate: Candidate) -> Scored:
        recency = 1 - penalty if now - candidate.occurred_at > recent else 1.0
        meaning = max(candidate.similarity, 0.0)
        return Scored(
            chunk_id=candidate.chunk_id,
            similarity=candidate.similarity,
            score=meaning * recency,
            parts={"meaning": meaning, "recency": recency},
        )

    return sorted(map(scored, candidates), key=lambda each: (each.score, each.similarity), reverse=True)
