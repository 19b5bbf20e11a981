"""Measuring a few passages in every way, whichever search found them."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from recall.search.eligible import Eligible
from recall.search.nearest import Probe
from recall.search.postings import Keywords
from recall.search.statement import Bindings


class Measured(NamedTuple):
    passage_id: UUID
    chunk_id: UUID
    occurred_at: datetime
    cosine: float | None
    cosine_in_context: float | None
    keywords: float
    coverage: float
    identified: bool
    likeness: str | None
    turn_text: str | None
    """None for a document."""
    speaker: str
    length: int


def measure(
    eligible: Eligible,
    passage_ids: Collection[UUID],
    *,
    query: Probe | None,
    query_in_context: Probe | None,
    keywords: Keywords,
) -> list[Measured]:
    """A passage that stands twice in its version is given once, at its first place."""
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT
            passage.id,
            placed.id,
            placed.occurred_at,
            {query.cosine_of("passage.id", bind) if query else "NULL"},
            {query_in_context.cosine_of("passage.id", bind) if query_in_context else "NULL"},
            coalesce(worded.keywords, 0),
            coalesce(worded.coverage, 0),
            coalesce(worded.identified, false),
            CASE WHEN placed.external_id IS NULL
                THEN md5((passage.digest, passage.scope_id, placed.labels)::text) END,
            CASE WHEN placed.kind = 'turn' THEN passage.text END,
            passage.speaker,
            passage.length
        FROM recall_passage passage,
            LATERAL (
                SELECT chunk.id, version.occurred_at, source.kind, version.external_id,
                    (version.collection, version.title, version.origin, version.role, version.metadata)
                        AS labels
                {eligible.chunks(bind)} AND chunk.passage_id = passage.id
                ORDER BY chunk.start
                LIMIT 1
            ) placed,
            LATERAL {keywords.score_of("passage", bind)} worded
        WHERE passage.tenant_id = %(tenant)s AND passage.id = ANY({bind(list(passage_ids))}::uuid[])
    """)
    return [Measured(*row) for row in rows]
