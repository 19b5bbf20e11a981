"""Find the cases that are nearest to a query. Each case counts once, however many of its passages match."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import QuerySet

from recall.models import Case
from recall.models.sources import FACT, SUMMARY
from recall.ranking import Candidate, Score
from recall.ranking.scoring import match_of
from recall.request import RecallRequest
from recall.retrieval.answers import Result
from recall.retrieval.backends import exact
from recall.retrieval.backends.base import Keywords, Measured
from recall.retrieval.conditions import SearchConditions, postings_of
from recall.retrieval.results import results_of
from recall.retrieval.search import Search, weigh_terms
from recall.sources.visibility import listed_scopes
from recalld_core.db.sql import Bindings, row_of
from tenants.roles import Actor, Permission

SPARE_CASES = 20
LIKENESS_PENALTY = 0.3
"""This weighs a case's likeness to those already chosen. It was chosen on Banking77's training enquiries."""


def nearest_cases(
    search: Search, *, actor: Actor, among: QuerySet[Case], limit: int, varied: bool = False
) -> list[Result]:
    """Return the best passage of each of the nearest cases, best first. Call it inside `in_tenant`.

    `search` supplies the query's vector and terms. Turns, notes and documents count, even archived ones.
    With `varied`, a case that is much like an earlier one gives way to another that matches almost as well.
    """
    actor.require(Permission.WHOLE_TENANT)
    scopes = listed_scopes(actor).filter(case__in=among.values("id"))
    if not (scope_ids := list(scopes.values_list("id", flat=True))):
        return []
    conditions = SearchConditions(
        request=RecallRequest(query=search.conditions.request.query, include_archived=True),
        at=search.conditions.at,
        scope_ids=scope_ids,
        own_scope_ids=[],
        hidden_sources=[],
        some_expired=True,
    )
    backend = exact.ExactBackend(conditions, exact.read_corpus_stats(conditions)).begin()
    *_, keywords = weigh_terms(search.terms, backend)
    found = _best_of_each_case(search, backend.conditions, keywords, limit=limit + SPARE_CASES)
    measured = backend.measure(found, query=search.query, in_context=None, keywords=keywords)
    least = search.rules.floor if search.query else 0.0
    best: dict[UUID, Score] = {}
    for each in sorted(map(_score, measured), key=lambda it: (it.match, it.candidate.when), reverse=True):
        if each.match > least:
            best.setdefault(found[each.candidate.passage_id], each)
    scores = list(best.values())
    if varied:
        passage_ids = [each.candidate.passage_id for each in scores]
        said = backend.said(passage_ids, embedder_id=search.embedder_id, language=search.language)
        for each in scores:
            each.said = said.get(each.candidate.passage_id, each.said)
        scores = _by_marginal_relevance(scores, limit=limit)
    return results_of(scores[:limit])


def _by_marginal_relevance(scores: Sequence[Score], *, limit: int) -> list[Score]:
    chosen, rest = list(scores[:1]), list(scores[1:])

    def worth(score: Score) -> float:
        return score.match - LIKENESS_PENALTY * max(score.said.cosine(each.said) for each in chosen)

    while rest and len(chosen) < limit:
        chosen.append(max(rest, key=worth))
        rest.remove(chosen[-1])
    return chosen


def _score(row: Measured) -> Score:
    candidate = Candidate(
        passage_id=row.passage.passage_id,
        chunk_id=row.passage.chunk_id,
        occurred_at=row.passage.occurred_at,
        similarity=row.cosine,
        meaning=min(max(row.cosine or 0.0, 0.0), 1.0),
        keywords=row.keywords,
        identified=row.identified,
    )
    return Score(candidate=candidate, match=match_of(candidate))


def _best_of_each_case(
    search: Search, conditions: SearchConditions, keywords: Keywords, *, limit: int
) -> dict[UUID, UUID]:
    """Map the best passage by meaning, and the best by keywords, of the best cases to those cases."""
    bind, searches = Bindings(), []
    if query := search.query:
        searches.append(f"""
            SELECT vector.scope_id, vector.passage_id, {query.best_window(bind)} AS worth
            FROM recall_vector vector
            WHERE vector.embedder = {bind(query.embedder_id)} AND {conditions.rows("vector", bind)}
            GROUP BY vector.scope_id, vector.passage_id
        """)
    if keywords.terms:
        searches.append(f"""
            SELECT scope_id, passage_id, keywords + identified::int AS worth FROM (
                SELECT posting.scope_id, posting.passage_id, {keywords.scored(bind)}
                FROM {postings_of([each.term for each in keywords.terms], conditions, bind)}
                WHERE {conditions.rows("posting", bind)}
                GROUP BY posting.scope_id, posting.passage_id
            ) scored
        """)
    if not searches:
        return {}
    # Facts and summaries repeat a case's turns, and have no place on its timeline.
    drawn_from_turns = f"""
        SELECT chunk.passage_id FROM recall_version version, LATERAL (
            SELECT passage_id FROM recall_chunk
            WHERE tenant_id = %(tenant)s AND version_id = version.id OFFSET 0
        ) chunk
        WHERE version.tenant_id = %(tenant)s AND version.turn IS NULL
            AND (version.role = '{FACT}' OR version.role = '{SUMMARY}')
    """
    best = [
        f"""(
            SELECT passage_id, case_id FROM (
                SELECT DISTINCT ON (scope.case_id) scope.case_id, of_scope.passage_id, of_scope.worth
                FROM (
                    SELECT DISTINCT ON (scope_id) * FROM ({each}) found
                    WHERE (passage_id IN ({drawn_from_turns})) IS NOT TRUE
                    ORDER BY scope_id, worth DESC, passage_id
                ) of_scope, {row_of("scope", "of_scope.scope_id")}
                ORDER BY scope.case_id, of_scope.worth DESC
            ) of_case
            ORDER BY worth DESC, passage_id DESC LIMIT {bind(limit)}
        )"""
        for each in searches
    ]
    return dict(bind.fetch(" UNION ".join(best)))
