"""Search a large scope by keywords.

Rare terms find the passages, and common terms only add to their scores.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from recall.indexing.ann.filter_keys import covered_whole
from recall.retrieval.backends.ann.scopes import FEW, Labelled, LargeScope
from recall.retrieval.backends.base import Keywords
from recall.retrieval.conditions import SearchConditions
from recalld_core.db.sql import Bindings

# These limits were chosen with benchmarks/large.
MAX_SCORED = 12_000
"""One recall reads at most this many postings."""
MAX_SIFTED = 30_000
"""A filtered recall reads at most this many postings. The limit is higher because most are skipped."""
SHORTLIST = 3
"""For each passage that is wanted, this many are scored on every term."""


class KeywordScore(NamedTuple):
    identified: bool
    keywords: float
    coverage: float


@dataclass(frozen=True, kw_only=True)
class TermCounts:
    counts: dict[str, int]
    """The document frequency of each term, which is exact for a rare term and approximate for a common one.
    """
    listed: dict[str, list[UUID]] | None = None
    """Under a filter, this lists the passages that hold each of the rarest terms."""


def count_terms(scope: LargeScope, terms: Collection[str]) -> TermCounts:
    counts = _document_frequencies(scope, terms) if terms else {}
    if not (scope.labelled and counts):
        return TermCounts(counts=counts)
    sifted = _rarest(counts, most=MAX_SIFTED)
    listed = _passages_by_term(scope, scope.labelled, sifted)
    within = {term: math.ceil(count * scope.share) for term, count in counts.items()}
    within |= {term: len(listed.get(term, ())) for term in sifted if counts[term] <= MAX_SIFTED}
    return TermCounts(counts={term: count for term, count in within.items() if count}, listed=listed)


def shortlist(scope: LargeScope, held: TermCounts, keywords: Keywords, *, limit: int) -> list[UUID]:
    """Return the passages that score best on the rarest terms alone."""
    bind = Bindings()
    if scope.labelled and scope.labelled.size < FEW:
        return [passage_id for passage_id, _ in bind.fetch(scope.labelled.labels(bind))]
    if held.listed is not None:
        found, most, conditions = _most_covered(held.listed, keywords), SHORTLIST * limit, scope.conditions
        if len(found) <= most or covered_whole(conditions.request, conditions.metadata_filter):
            return found[:most]
        return _first_admitted(conditions, found, limit=most)  # Labels test only one condition of a filter.
    # Passages that hold an identifier come first, since no sum of ordinary weights exceeds 1.
    weights = {each.term: each.weight + 2 * each.identifies for each in keywords.terms}
    terms = _rarest({term: held.counts.get(term, 0) for term in weights}, most=MAX_SCORED)
    asked = f"{bind(terms)}::text[], {bind([weights[term] for term in terms])}::float8[]"
    rows = bind.fetch(f"""
        SELECT passage_id
        FROM (
            SELECT posting.passage_id
            FROM unnest({asked}) asked (term, weight), {_postings(scope, most=MAX_SCORED, bind=bind)}
            GROUP BY posting.passage_id
            ORDER BY sum({keywords.worth("asked.weight", bind)}) DESC
            LIMIT {bind(SHORTLIST * limit if scope.admits_all else None)}
        ) scored
        WHERE {scope.admits("scored.passage_id", bind)}
        LIMIT {bind(SHORTLIST * limit)}
    """)
    return [passage_id for (passage_id,) in rows]


def scores_of(passage_ids: Collection[UUID], keywords: Keywords) -> dict[UUID, KeywordScore]:
    """Score these passages on every term."""
    scores = dict.fromkeys(passage_ids, KeywordScore(False, 0.0, 0.0))
    if not (passage_ids and keywords.terms):
        return scores
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT passage.id, scored.identified, scored.keywords, scored.coverage
        FROM unnest({bind.ids(passage_ids)}) passage (id), LATERAL (
            SELECT {keywords.scored(bind)}
            FROM (
                SELECT * FROM recall_posting WHERE tenant_id = %(tenant)s AND passage_id = passage.id
                    AND (term = ANY({keywords.term_array(bind)})) IS TRUE
                OFFSET 0
            ) posting
        ) scored
        WHERE scored.keywords IS NOT NULL
    """)
    return scores | {row[0]: KeywordScore._make(row[1:]) for row in rows}


def best_of(conditions: SearchConditions, scores: Mapping[UUID, KeywordScore], *, limit: int) -> list[UUID]:
    """Return the best of the scored passages that the recall may see."""
    matching = [
        (score[:2], passage_id.int, passage_id) for passage_id, score in scores.items() if score.keywords
    ]
    ordered = [passage_id for _, _, passage_id in sorted(matching, reverse=True)]
    return _first_admitted(conditions, ordered, limit=limit) if conditions.is_narrowed else ordered[:limit]


def _document_frequencies(scope: LargeScope, terms: Collection[str]) -> dict[str, int]:
    bind = Bindings()
    of_term = f"tenant_id = %(tenant)s AND scope_id = {bind(scope.id)} AND term = asked.term"
    rows = bind.fetch(f"""
        SELECT asked.term, coalesce(
            (SELECT document_frequency FROM recall_commonterm WHERE {of_term}),
            (
                SELECT count(*)
                FROM (SELECT FROM recall_posting WHERE {of_term} AND live LIMIT {MAX_SCORED}) few
            )
        )
        FROM unnest({bind(list(terms))}::text[]) asked (term)
    """)
    return {term: count for term, count in rows if count}


def _rarest(counts: Mapping[str, int], *, most: int) -> list[str]:
    """Return the rarest terms whose postings add up to at most `most`, and always at least one term."""
    terms: list[str] = []
    for term in sorted((term for term in counts if counts[term]), key=lambda term: (counts[term], term)):
        most -= counts[term]
        if most < 0 and terms:
            break
        terms.append(term)
    return terms


def _postings(scope: LargeScope, *, most: int, bind: Bindings) -> str:
    """Return a FROM item, `posting`, with the newest `most` postings of `asked.term`."""
    return f"""LATERAL (
        SELECT passage_id, count, length
        FROM recall_posting
        WHERE tenant_id = %(tenant)s AND scope_id = {bind(scope.id)} AND term = asked.term AND live
        ORDER BY passage_id DESC
        LIMIT {most}
    ) posting"""


def _passages_by_term(scope: LargeScope, labelled: Labelled, terms: Collection[str]) -> dict[str, list[UUID]]:
    bind = Bindings()
    # The ids go through an array, so that the planner expects few rows and hashes them.
    listed = f"SELECT unnest(ARRAY(SELECT passage_id FROM ({labelled.labels(bind)}) listed))"
    rows = bind.fetch(f"""
        SELECT asked.term, array_agg(posting.passage_id)
        FROM unnest({bind(list(terms))}::text[]) asked (term), {_postings(scope, most=MAX_SIFTED, bind=bind)}
        WHERE (posting.passage_id IN ({listed})) IS TRUE
        GROUP BY asked.term
    """)
    return dict(rows)


def _most_covered(passages_by_term: Mapping[str, list[UUID]], keywords: Keywords) -> list[UUID]:
    coverage: dict[UUID, float] = defaultdict(float)
    for each in keywords.terms:
        for passage_id in passages_by_term.get(each.term, ()):
            coverage[passage_id] += each.weight + each.identifies
    return sorted(coverage, key=coverage.__getitem__, reverse=True)


def _first_admitted(conditions: SearchConditions, passage_ids: list[UUID], *, limit: int) -> list[UUID]:
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT id
        FROM (SELECT unnest({bind.ids(passage_ids)}) AS id OFFSET 0) ordered
        WHERE {conditions.admits("ordered.id", bind)}
        LIMIT {bind(limit)}
    """)
    return [passage_id for (passage_id,) in rows]
