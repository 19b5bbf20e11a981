"""The eligible chunks nearest to a query, by exact cosine."""

from pgvector import HalfVector

from recall.embedders import Vectors
from recall.search.cosine import Candidate
from recall.search.eligible import Eligible
from recall.search.statement import Bindings


def nearest(eligible: Eligible, *, embedder_id: str, query: Vectors, limit: int) -> list[Candidate]:
    bind = Bindings()
    # Vectors have unit length, so the inner product is the cosine.
    rows = bind.fetch(f"""
        WITH best AS MATERIALIZED (
            SELECT vector.passage_id, -min(vector.embedding <#> {bind(HalfVector(query).to_text())}::halfvec) AS cosine
            FROM recall_vector vector
            WHERE vector.embedder = {bind(embedder_id)} AND {eligible.rows("vector", bind)}
            GROUP BY vector.passage_id
            ORDER BY cosine DESC, vector.passage_id
            LIMIT {bind(limit)}
        )
        SELECT found.id, best.cosine, found.occurred_at
        FROM best, LATERAL (
            SELECT chunk.id, version.occurred_at
            {eligible.chunks(bind)} AND chunk.passage_id = best.passage_id
            ORDER BY chunk.start
            LIMIT 1
        ) found
    """)
    return [
        Candidate(chunk_id, min(max(cosine, -1.0), 1.0), occurred_at)
        for chunk_id, cosine, occurred_at in rows
    ]
