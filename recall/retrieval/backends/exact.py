"""The search backend that compares the query with every visible passage in Postgres."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Self
from uuid import UUID

from recall.models.sources import CONVERSATIONAL_KINDS
from recall.ranking.candidates import stated_terms
from recall.ranking.said import Said
from recall.retrieval import person, sessions
from recall.retrieval.backends.base import (
    CorpusStats,
    EmbeddedQuery,
    Keywords,
    Measured,
    MeasuredLesson,
    Placed,
)
from recall.retrieval.backends.lessons import measure_lessons
from recall.retrieval.chunks import StoredChunk
from recall.retrieval.conditions import SearchConditions, postings_of
from recalld_core.db.isolation import in_tenant
from recalld_core.db.sql import Bindings

MAX_LISTED = 20_000
"""A filter's passages are listed up to this number. Each statement carries the list, at 37 bytes each."""
PLACED_COLUMNS = """
    passage.id, placed.id, placed.version_id, placed.start, placed.occurred_at, placed.dedupe_key,
    passage.speaker, placed.role, placed.position, passage.length,
    CASE WHEN placed.is_turn THEN passage.text END
"""


@dataclass(frozen=True)
class ExactBackend:
    """Searches exactly, in Postgres. It supports every filter, and `as_of`."""

    conditions: SearchConditions
    corpus_stats: CorpusStats

    runs_sql = True

    def reading(self, tenant_id: UUID) -> AbstractContextManager[None]:
        return in_tenant(tenant_id, snapshot=True, may_join=True, fixed_plans=True)

    def begin(self) -> Self:
        if self.corpus_stats.passages > MAX_LISTED:
            return self
        return replace(self, conditions=self.conditions.listed())

    def nearest(self, query: EmbeddedQuery, *, limit: int) -> dict[UUID, float]:
        return nearest(self.conditions, query, limit=limit)

    def document_frequencies(self, terms: Collection[str]) -> dict[str, int]:
        return document_frequencies(self.conditions, terms)

    def keyword_search(self, keywords: Keywords, *, limit: int) -> list[UUID]:
        return keyword_search(self.conditions, keywords, limit=limit)

    def neighbours(self, passage_ids: Collection[UUID]) -> Mapping[UUID, Sequence[UUID]]:
        return sessions.neighbours(self.conditions, passage_ids)

    def earlier_turns(self, *, embedder_id: str) -> sessions.Earlier:
        return sessions.earlier_turns(self.conditions, embedder_id=embedder_id)

    def persons_passages(self, wanted: person.PersonWanted) -> person.PersonsPassages:
        return person.persons_passages(self.conditions, wanted)

    def lessons(
        self, passage_ids: Collection[UUID], *, run: int, query: EmbeddedQuery | None
    ) -> list[MeasuredLesson]:
        return measure_lessons(self.conditions, passage_ids, run=run, query=query, offered={})

    def said(self, passage_ids: Collection[UUID], *, embedder_id: str, language: str) -> dict[UUID, Said]:
        return person.read_said(passage_ids, embedder_id=embedder_id, language=language)

    def cached_chunks(self, passage_ids: Collection[UUID]) -> dict[UUID, StoredChunk]:
        return {}

    def is_empty(self, query: EmbeddedQuery | None) -> bool:
        return not self.corpus_stats.passages

    def measure(
        self,
        passage_ids: Collection[UUID],
        *,
        query: EmbeddedQuery | None,
        in_context: EmbeddedQuery | None,
        keywords: Keywords,
    ) -> list[Measured]:
        return measure(
            self.conditions, passage_ids, query=query, query_in_context=in_context, keywords=keywords
        )


def read_corpus_stats(conditions: SearchConditions) -> CorpusStats:
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT passage.speaker, count(*), sum(passage.length)
        FROM recall_passage passage
        WHERE {conditions.rows("passage", bind, passage_id="id")}
        GROUP BY passage.speaker
    """)
    passages = sum(count for _, count, _ in rows)
    return CorpusStats(
        passages=passages,
        mean_length=sum(length for _, _, length in rows) / passages if passages else 0.0,
        speakers=[speaker for speaker, _, _ in rows if speaker],
    )


def nearest(conditions: SearchConditions, query: EmbeddedQuery, *, limit: int) -> dict[UUID, float]:
    """Return the nearest passages with their cosines, best first."""
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT vector.passage_id, {query.best_window(bind)} AS cosine
        FROM recall_vector vector
        WHERE vector.embedder = {bind(query.embedder_id)} AND {conditions.rows("vector", bind)}
        GROUP BY vector.passage_id
        ORDER BY cosine DESC, vector.passage_id DESC
        LIMIT {bind(limit)}
    """)
    return dict(rows)


def document_frequencies(conditions: SearchConditions, terms: Collection[str]) -> dict[str, int]:
    """Return the number of passages that hold each term. Terms that no passage holds are left out."""
    if not terms:
        return {}
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT posting.term, count(*)
        FROM {postings_of(terms, conditions, bind)}
        WHERE {conditions.rows("posting", bind)}
        GROUP BY posting.term
    """)
    return dict(rows)


def keyword_search(conditions: SearchConditions, keywords: Keywords, *, limit: int) -> list[UUID]:
    """Return the passages that hold an identifier from the query, and then those with the highest BM25."""
    if not keywords.terms:
        return []
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT posting.passage_id, {keywords.scored(bind)}
        FROM {postings_of([each.term for each in keywords.terms], conditions, bind)}
        WHERE {conditions.rows("posting", bind)}
        GROUP BY posting.passage_id
        ORDER BY identified DESC, keywords DESC, posting.passage_id DESC
        LIMIT {bind(limit)}
    """)
    return [passage_id for passage_id, *_ in rows]


def measure(
    conditions: SearchConditions,
    passage_ids: Collection[UUID],
    *,
    query: EmbeddedQuery | None,
    query_in_context: EmbeddedQuery | None,
    keywords: Keywords,
) -> list[Measured]:
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT
            {query.cosine_of("passage.id", bind) if query else "NULL"},
            {query_in_context.cosine_of("passage.id", bind) if query_in_context else "NULL"},
            coalesce(scored.keywords, 0),
            coalesce(scored.coverage, 0),
            coalesce(scored.identified, false),
            {PLACED_COLUMNS}
        FROM recall_passage passage, {placed(conditions, bind)},
            LATERAL {keywords.score_of("passage", bind)} scored
        WHERE passage.tenant_id = %(tenant)s AND passage.id = ANY({bind.ids(passage_ids)})
    """)
    return [Measured(placed_of(row[5:]), *row[:5]) for row in rows]


def placed_of(columns: Sequence[Any]) -> Placed:
    *known, length, text = columns
    return Placed._make((*known, length, None if text is None else stated_terms(text, length=length)))


def placed(conditions: SearchConditions, bind: Bindings, *also: str) -> str:
    """Return a FROM item, `placed`, with the first visible chunk of `passage`.

    It has no row if there is none. `also` names further columns of the chunk's `version` and `source`.
    """
    columns = (
        "chunk.id, chunk.version_id, chunk.start, version.occurred_at, source.position, version.role",
        *also,
    )
    labels = "version.collection, version.title, version.origin, version.role, version.metadata"
    return f"""LATERAL (
        SELECT {", ".join(columns)},
            CASE WHEN version.external_id IS NULL
                THEN md5((passage.digest, passage.scope_id, {labels})::text) END AS dedupe_key,
            source.kind = ANY({bind(CONVERSATIONAL_KINDS)}::text[]) AS is_turn
        {conditions.chunks_of("passage.id", bind)}
        ORDER BY chunk.start
        LIMIT 1
    ) placed"""
