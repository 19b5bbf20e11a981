from uuid import UUID

from recall.search.eligible import Eligible
from recalld_core.db.sql import Bindings


def is_eligible(source_id: UUID, eligible: Eligible) -> bool:
    """Whether the recall could return any chunk of this source."""
    bind = Bindings()
    return bool(bind.fetch(f"SELECT 1 {eligible.chunks(bind)} AND source.id = {bind(source_id)} LIMIT 1"))
