"""Describe the large scopes of a recall, and use labels to narrow each to what may pass the filter."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from recall.indexing.ann.filter_keys import Cover, covers
from recall.retrieval.backends.base import CorpusStats
from recall.retrieval.conditions import SearchConditions
from recalld_core.db.sql import Bindings

FEW = 500
"""When a filter keeps fewer passages than this, all of them become candidates."""
MAX_COVERS_TRIED = 6
WORTH_READING = 60
"""Labels are read up to this many times the square root of the scope's size.

Beyond that, it is quicker to apply the filter to the vector index's nearest rows.
"""


@dataclass(frozen=True, kw_only=True)
class Labelled:
    scope_id: UUID
    cover: Cover
    labelled_until: datetime
    size: int
    """The number of vectors that have a label in the cover."""

    def labels(self, bind: Bindings) -> str:
        """Return SQL for `passage_id` and `sketch`.

        A passage that has not been labelled yet has a null sketch.
        """
        return _listed(self.scope_id, self.cover, self.labelled_until, bind)


def narrowest(conditions: SearchConditions, labelled_until: datetime, *, vectors: int) -> Labelled | None:
    [scope_id], most = conditions.scope_ids, round(WORTH_READING * math.sqrt(vectors))
    best = None
    for cover in covers(conditions.request, conditions.metadata_filter)[:MAX_COVERS_TRIED]:
        bind = Bindings()
        listed = _listed(scope_id, cover, labelled_until, bind)
        [(size,)] = bind.fetch(f"SELECT count(*) FROM (SELECT FROM ({listed}) listed LIMIT {bind(most)}) few")
        if size < most:
            best = Labelled(scope_id=scope_id, cover=cover, labelled_until=labelled_until, size=size)
            most = size
    return best


@dataclass(frozen=True, kw_only=True)
class LargeScope:
    id: UUID
    conditions: SearchConditions
    """The recall's conditions, narrowed to this scope."""
    embedder: str
    dimensions: int
    vectors: int
    passages: int
    length: int
    mean_cosine: float
    speakers: list[str]
    vectors_indexed: bool
    centroids_indexed: bool
    labelled: Labelled | None
    """This is None if there is no filter, if the filter keeps too much, or if no label can serve it."""

    @property
    def share(self) -> float:
        """Estimate the share of the scope that passes the filter."""
        return self.labelled.size / self.vectors if self.labelled else 1.0

    @property
    def corpus_stats(self) -> CorpusStats:
        return CorpusStats(
            passages=math.ceil(self.passages * self.share),
            mean_length=self.length / self.passages,
            speakers=self.speakers,
        )

    @property
    def admits_all(self) -> bool:
        """Return whether the recall may see every live passage of the scope."""
        conditions = self.conditions
        hides = conditions.hidden_sources and self.id in conditions.own_scope_ids
        return not (conditions.is_narrowed or conditions.some_expired or hides)

    def admits(self, passage_id: str, bind: Bindings) -> str:
        """Return SQL for whether the recall may see one live passage."""
        return "true" if self.admits_all else self.conditions.admits(passage_id, bind)


def large_scopes(
    conditions: SearchConditions, scope_ids: Collection[UUID], *, embedder_id: str
) -> list[LargeScope]:
    """Read the scopes' statistics. Just after a change of embedder, their labels and indexes are not used."""
    bind = Bindings()
    current = f"embedder = {bind(embedder_id)}"
    rows = bind.fetch(f"""
        SELECT scope_id, dimensions, vectors, passages, length, mean_cosine,
            ARRAY(
                SELECT speaker FROM recall_passage WHERE tenant_id = %(tenant)s AND id = ANY(stats.spoken)
            ),
            vectors_indexed AND {current},
            centroids_indexed AND {current},
            CASE WHEN labelled AND {current} THEN labelled_until END
        FROM recall_largescopestats stats
        WHERE tenant_id = %(tenant)s AND scope_id = ANY({bind.ids(scope_ids)})
    """)
    found = []
    for (
        scope_id,
        dimensions,
        vectors,
        passages,
        length,
        mean_cosine,
        speakers,
        *indexed,
        labelled_until,
    ) in rows:
        within = replace(conditions, scope_ids=[scope_id])
        found.append(
            LargeScope(
                id=scope_id,
                conditions=within,
                embedder=embedder_id,
                dimensions=dimensions,
                vectors=vectors,
                passages=passages,
                length=length,
                mean_cosine=mean_cosine,
                speakers=speakers,
                vectors_indexed=indexed[0],
                centroids_indexed=indexed[1],
                labelled=labelled_until and narrowest(within, labelled_until, vectors=vectors),
            )
        )
    return found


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
