"""Whether memory still says what an answer drew on."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from recall.results import Basis
from recall.search.eligible import version_is_valid
from recall.search.statement import Bindings, row_of


def bases_of(answers: Collection[UUID], *, as_of: datetime | None) -> dict[UUID, Basis]:
    """An answer is stale once a passage that it drew on is in no valid version, or is erased."""
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT citation.version_id, bool_or(EXISTS (
            SELECT FROM recall_hit hit
            WHERE hit.tenant_id = %(tenant)s AND hit.receipt_id = receipt.id AND NOT EXISTS (
                SELECT FROM {row_of("chunk", "hit.chunk_id")} WHERE {_still_said(bind, as_of=as_of)} OFFSET 0
            )
        ))
        FROM recall_citation citation, {row_of("receipt", "citation.receipt_id")}
        WHERE citation.tenant_id = %(tenant)s AND citation.version_id = ANY({bind.ids(answers)})
        GROUP BY citation.version_id
    """)
    known = {version_id: Basis.STALE if is_stale else Basis.CURRENT for version_id, is_stale in rows}
    return dict.fromkeys(answers, Basis.UNKNOWN) | known


def replaced_chunks(chunk_ids: Collection[UUID]) -> set[UUID]:
    """Those whose passage is in no valid version. An erased one is not among them."""
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT chunk.id FROM recall_chunk chunk
        WHERE chunk.tenant_id = %(tenant)s AND chunk.id = ANY({bind.ids(chunk_ids)})
            AND NOT {_still_said(bind, as_of=None)}
    """)
    return {chunk_id for (chunk_id,) in rows}


def _still_said(bind: Bindings, *, as_of: datetime | None) -> str:
    """SQL for whether the passage of `chunk` is in a valid version."""
    valid = version_is_valid(bind, as_of=as_of)
    return f"""EXISTS (
        SELECT FROM recall_chunk same, {row_of("version", "same.version_id")}
        WHERE same.tenant_id = %(tenant)s AND same.passage_id = chunk.passage_id AND {valid}
        OFFSET 0
    )"""
