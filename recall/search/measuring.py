"""Measuring a few passages in every way, whichever search found them."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from recall.ranking.candidates import stated_terms
from recall.search.eligible import Eligible
from recall.search.nearest import Probe
from recall.search.postings import Keywords
from recalld_core.db.sql import Bindings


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
    speaker: str
    role: str
    position: int | None
    length: int
    stated: float | None
    """As `stated_terms` gives it. None for a document."""


def measure(
    eligible: Eligible,
    passage_ids: Collection[UUID],
    *,
    query: Probe | None,
    query_in_context: Probe | None,
    keywords: Keywords,
) -> list[Measured]:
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
            placed.likeness,
            passage.speaker,
            placed.role,
            placed.position,
            placed.turn_text,
            passage.length
        FROM recall_passage passage, {placed(eligible, bind)},
            LATERAL {keywords.score_of("passage", bind)} worded
        WHERE passage.tenant_id = %(tenant)s AND passage.id = ANY({bind.ids(passage_ids)})
    """)
    return [
        Measured._make((*row, length, None if text is None else stated_terms(text, length=length)))
        for *row, text, length in rows
    ]


def placed(eligible: Eligible, bind: Bindings) -> str:
    """A FROM item, `placed`: where `passage` stands, if it is eligible. Of two places it gives the first."""
    labels = "version.collection, version.title, version.origin, version.role, version.metadata"
    return f"""LATERAL (
        SELECT chunk.id, version.occurred_at, version.expires_at, source.session_id, source.position,
            version.role,
            CASE WHEN version.external_id IS NULL
                THEN md5((passage.digest, passage.scope_id, {labels})::text) END AS likeness,
            CASE WHEN source.kind = 'turn' THEN passage.text END AS turn_text
        {eligible.chunks_of("passage.id", bind)}
        ORDER BY chunk.start
        LIMIT 1
    ) placed"""
