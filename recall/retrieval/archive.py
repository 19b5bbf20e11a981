"""Look in the archive for a sure match. No index holds archived vectors, so the work is capped."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from uuid import UUID

from recall.ranking import bm25
from recall.retrieval.backends.base import CorpusStats, EmbeddedQuery, Keywords, Measured
from recall.retrieval.backends.exact import measure
from recall.retrieval.conditions import SearchConditions
from recalld_core.db.sql import Bindings

MAX_COMPARED = 2_000
"""This many archived passages are compared by meaning. The rest can be found only through their words."""
MAX_POSTINGS = 50_000
MAX_POSTINGS_OF_A_TERM = 5_000
SHORTLIST = 200


def search_archive(
    conditions: SearchConditions,
    *,
    query: EmbeddedQuery | None,
    terms: Collection[str],
    frequencies: Mapping[str, int],
    corpus_stats: CorpusStats,
    limit: int,
) -> tuple[list[Measured], bm25.Weighing]:
    """Measure the best archived passages. `frequencies` and `corpus_stats` describe the active ones."""
    everything = replace(
        conditions, request=replace(conditions.request, include_archived=True), passage_ids=None
    )
    rarest = sorted(terms, key=lambda term: (frequencies.get(term, 0), term))[: bm25.MAX_TERMS]
    postings = _archived_postings(conditions, rarest)
    archived = set().union(*postings.values())
    with_archive = {
        **frequencies,
        **{term: frequencies.get(term, 0) + len(ids) for term, ids in postings.items()},
    }
    weighing = bm25.weigh(terms, frequencies=with_archive, passages=corpus_stats.passages + len(archived))

    weights: dict[UUID, float] = defaultdict(float)
    for each in weighing.terms:
        for passage_id in postings.get(each.term, ()):
            weights[passage_id] += each.weight
    shortlist = sorted(weights, key=lambda passage_id: (-weights[passage_id], passage_id))[:SHORTLIST]
    found = {*shortlist[:limit], *(_nearest(everything, query, shortlist, limit=limit) if query else ())}
    keywords = Keywords(terms=weighing.terms, mean_length=corpus_stats.mean_length or 100.0)
    return measure(everything, found, query=query, query_in_context=None, keywords=keywords), weighing


def _is_archived(passage_id: str) -> str:
    return f"""(
        SELECT true FROM recall_archiveperiod period
        WHERE period.tenant_id = %(tenant)s AND period.passage_id = {passage_id} AND period.until IS NULL
        LIMIT 1
    )"""


def _archived_postings(conditions: SearchConditions, terms: Collection[str]) -> dict[str, list[UUID]]:
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT term, array_agg(passage_id) FROM (
            SELECT posting.*
            FROM unnest({bind(list(terms))}::text[]) asked (term),
                unnest({bind.ids(conditions.scope_ids)}) scope (id), LATERAL (
                    SELECT term, passage_id, live FROM recall_posting
                    WHERE tenant_id = %(tenant)s AND scope_id = scope.id AND term = asked.term
                    LIMIT {MAX_POSTINGS_OF_A_TERM}
                ) posting
            LIMIT {MAX_POSTINGS}
        ) posting
        WHERE NOT live AND {_is_archived("posting.passage_id")}
        GROUP BY term
    """)
    return dict(rows)


def _nearest(
    everything: SearchConditions, query: EmbeddedQuery, shortlist: Collection[UUID], *, limit: int
) -> list[UUID]:
    bind = Bindings()
    rows = bind.fetch(f"""
        WITH unserved AS MATERIALIZED (
            -- Replaced passages are not live either, so more are read than will be compared.
            SELECT passage.id FROM unnest({bind.ids(everything.scope_ids)}) scope (id), LATERAL (
                SELECT id FROM recall_passage
                WHERE tenant_id = %(tenant)s AND scope_id = scope.id AND NOT live
                LIMIT {2 * MAX_COMPARED}
            ) passage
            LIMIT {5 * MAX_COMPARED}
        ),
        compared AS MATERIALIZED (
            (SELECT id FROM unserved WHERE {_is_archived("unserved.id")} LIMIT {MAX_COMPARED})
            UNION SELECT unnest({bind.ids(shortlist)})
        ),
        ranked AS MATERIALIZED (
            SELECT id FROM compared ORDER BY {query.cosine_of("compared.id", bind)} DESC NULLS LAST, id
        )
        SELECT id FROM ranked WHERE {everything.admits("ranked.id", bind)} LIMIT {bind(limit)}
    """)
    return [passage_id for (passage_id,) in rows]
