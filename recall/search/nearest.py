"""Search by meaning: exact cosine, of each passage's best window."""

from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from pgvector import HalfVector

from recall.embedders import Vectors
from recall.search.eligible import Eligible
from recalld_core.db.sql import Bindings


@dataclass(frozen=True)
class Probe:
    """A vector to search with."""

    embedder_id: str
    vector: Vectors

    def cosine_of(self, passage_id: str, bind: Bindings) -> str:
        """SQL for one passage's cosine."""
        return f"""(
            SELECT {self.best_window(bind)}
            FROM recall_vector vector
            WHERE vector.tenant_id = %(tenant)s AND vector.passage_id = {passage_id}
                AND vector.embedder = {bind(self.embedder_id)}
        )"""

    def best_window(self, bind: Bindings) -> str:
        # Vectors have unit length, so the inner product is the cosine.
        return f"-min(vector.embedding <#> {bind(self.halves)}::halfvec)"

    @cached_property
    def halves(self) -> HalfVector:
        return HalfVector(self.vector)


def nearest(eligible: Eligible, probe: Probe, *, limit: int) -> dict[UUID, float]:
    """The nearest passages with their cosines, best first."""
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT vector.passage_id, {probe.best_window(bind)} AS cosine
        FROM recall_vector vector
        WHERE vector.embedder = {bind(probe.embedder_id)} AND {eligible.rows("vector", bind)}
        GROUP BY vector.passage_id
        ORDER BY cosine DESC, vector.passage_id DESC
        LIMIT {bind(limit)}
    """)
    return dict(rows)
