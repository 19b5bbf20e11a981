"""The passages of a large scope that may pass a filter, found by their labels."""

import math
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from recall.large.labels import Cover, covers
from recall.search.eligible import Eligible
from recalld_core.db.sql import Bindings

FEW = 500
"""When a filter keeps fewer, each is measured in every way."""
MOST_COVERS_TRIED = 6
WORTH_READING = 60
"""Times the root of the scope's size. Past that, trying the filter on the index's nearest is quicker."""


@dataclass(frozen=True, kw_only=True)
class Labelled:
    scope_id: UUID
    cover: Cover
    labelled_until: datetime
    size: int
    """In vectors."""

    def labels(self, bind: Bindings) -> str:
        """SQL for `passage_id` and `sketch`. What was published after the labels has no sketch."""
        return _listed(self.scope_id, self.cover, self.labelled_until, bind)


def narrowest(eligible: Eligible, labelled_until: datetime, *, vectors: int) -> Labelled | None:
    [scope_id], most = eligible.scope_ids, round(WORTH_READING * math.sqrt(vectors))
    best = None
    for cover in covers(eligible.request, eligible.metadata_filter)[:MOST_COVERS_TRIED]:
        bind = Bindings()
        listed = _listed(scope_id, cover, labelled_until, bind)
        [(size,)] = bind.fetch(f"SELECT count(*) FROM (SELECT FROM ({listed}) listed LIMIT {bind(most)}) few")
        if size < most:
            best = Labelled(scope_id=scope_id, cover=cover, labelled_until=labelled_until, size=size)
            most = size
    return best


def _listed(scope_id: UUID, cover: Cover, labelled_until: datetime, bind: Bindings) -> str:
    firsts, lasts = bind([span.first for span in cover]), bind([span.last for span in cover])
    scope = bind(scope_id)
    # OFFSET 0 and IS TRUE leave the planner one index for each table.
    return f"""
        SELECT label.passage_id, label.sketch
        FROM unnest({firsts}::text[], {lasts}::text[]) span (first, last), LATERAL (
            SELECT passage_id, sketch FROM recall_label
            WHERE tenant_id = %(tenant)s AND scope_id = {scope} AND label BETWEEN span.first AND span.last
            OFFSET 0
        ) label
        UNION ALL
        SELECT chunk.passage_id, NULL
        FROM recall_version version, LATERAL (
            SELECT passage_id FROM recall_chunk WHERE tenant_id = %(tenant)s AND version_id = version.id
            OFFSET 0
        ) chunk
        WHERE version.tenant_id = %(tenant)s AND version.scope_id = {scope}
            AND version.valid_from > {bind(labelled_until)} AND (version.valid_until IS NULL) IS TRUE
    """
