"""The `SearchBackend` protocol, and the values that its methods take and return."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Protocol
from uuid import UUID

import numpy as np
from pgvector import HalfVector

from recall.embedders import Vectors
from recall.ranking.bm25 import LENGTH_WEIGHT, WeightedTerm
from recall.ranking.said import Said
from recall.retrieval.chunks import StoredChunk
from recall.retrieval.person import PersonsPassages, PersonWanted
from recall.retrieval.sessions import Earlier
from recalld_core.db.sql import Bindings


class Placed(NamedTuple):
    """What ranking needs to know of a passage, whatever the query, with its first visible chunk."""

    passage_id: UUID
    chunk_id: UUID
    version_id: UUID
    start: int
    occurred_at: datetime
    dedupe_key: str | None
    speaker: str
    role: str
    position: int | None
    length: int
    stated: float | None
    """The estimated number of a turn's terms that are outside its questions. It is None for a document."""


class Measured(NamedTuple):
    passage: Placed
    cosine: float | None
    cosine_in_context: float | None
    keywords: float
    coverage: float
    identified: bool


class MeasuredLesson(NamedTuple):
    """A passage's lesson, with each of its vectors given as the cosine with the query."""

    passage_id: UUID
    shifted: float | None
    other_window: float | None
    """The best of the passage's windows that were not shifted."""
    cues: Sequence[float] | None
    """These are measured only for a passage that its past queries drew in."""
    query_centroid: float | None
    weight: int
    private: bool
    capped_score: float
    week: int
    recalled_at: Sequence[datetime]


@dataclass(frozen=True, kw_only=True)
class Keywords:
    """The weighted terms of a query, with the SQL that scores postings against them."""

    terms: Sequence[WeightedTerm]
    mean_length: float

    def scored(self, bind: Bindings) -> str:
        """Return SQL that aggregates rows of `posting` into `keywords`, `coverage` and `identified`."""
        weights = bind([each.weight for each in self.terms])
        weight = f"({weights}::float8[])[array_position({self.term_array(bind)}, posting.term)]"
        identifiers = bind([each.term for each in self.terms if each.identifies])
        return f"""
            sum({self.worth(weight, bind)}) AS keywords,
            sum({weight}) AS coverage,
            bool_or(posting.term = ANY({identifiers}::text[])) AS identified
        """

    def worth(self, weight: str, bind: Bindings) -> str:
        """Return SQL for the amount that one `posting` adds to the BM25 score."""
        length_cost = bind(LENGTH_WEIGHT / max(self.mean_length, 1.0))
        saturation = f"{bind(1 - LENGTH_WEIGHT)}::float8 + {length_cost}::float8 * posting.length"
        return f"{weight} * posting.count / (posting.count + {saturation})"

    def score_of(self, passage: str, bind: Bindings) -> str:
        """Return a subquery with the columns of `scored` for one passage.

        They are null if it holds no term.
        """
        return f"""(
            SELECT {self.scored(bind)}
            FROM recall_posting posting
            WHERE posting.tenant_id = %(tenant)s AND posting.scope_id = {passage}.scope_id
                AND posting.term = ANY({self.term_array(bind)}) AND posting.passage_id = {passage}.id
        )"""

    def term_array(self, bind: Bindings) -> str:
        return f"{bind([each.term for each in self.terms])}::text[]"


@dataclass(frozen=True)
class EmbeddedQuery:
    """The vector of a query, with the SQL that compares stored vectors with it."""

    embedder_id: str
    vector: Vectors

    def cosine_of(self, passage_id: str, bind: Bindings) -> str:
        """Return SQL for the cosine between the query and one passage."""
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
    def rounded(self) -> Vectors:
        """Return the vector at half precision, as Postgres compares it."""
        return self.vector.astype(np.float16).astype(np.float32)

    @cached_property
    def halves(self) -> HalfVector:
        return HalfVector(self.vector)


@dataclass(frozen=True, kw_only=True)
class CorpusStats:
    passages: int
    mean_length: float
    speakers: list[str]


class SearchBackend(Protocol):
    """The searches that a recall makes among the passages that it may see.

    `ExactBackend` defines the right answers. The others give the same answers sooner, or approximate them.
    """

    @property
    def corpus_stats(self) -> CorpusStats: ...

    @property
    def runs_sql(self) -> bool:
        """Return whether a search needs Postgres, and so must wait for `reading`."""

    def reading(self, tenant_id: UUID) -> AbstractContextManager[None]:
        """Return the context in which all the searches of one recall see memory at the same moment."""

    def begin(self) -> "SearchBackend":
        """Return the backend on which to make one round of searches. Call it inside `reading`."""

    def nearest(self, query: EmbeddedQuery, *, limit: int) -> dict[UUID, float]:
        """Return the passages nearest to the query with their cosines, best first."""

    def document_frequencies(self, terms: Collection[str]) -> dict[str, int]:
        """Return the number of passages that hold each term. Terms that no passage holds are left out."""

    def keyword_search(self, keywords: Keywords, *, limit: int) -> list[UUID]:
        """Return the passages that hold an identifier from the query, then those with the highest BM25."""

    def neighbours(self, passage_ids: Collection[UUID]) -> Mapping[UUID, Sequence[UUID]]:
        """Map each passage that is near one of `passage_ids` in a session to the passages it is near."""

    def earlier_turns(self, *, embedder_id: str) -> Earlier:
        """Return the latest turns of the recall's own session, even those that its filters exclude."""

    def persons_passages(self, wanted: PersonWanted) -> PersonsPassages:
        """Return the passages of the recall's user and case that count whether or not a search finds them."""

    def lessons(
        self, passage_ids: Collection[UUID], *, run: int, query: EmbeddedQuery | None
    ) -> list[MeasuredLesson]:
        """Return a run's lessons for these passages, and for those with the nearest past queries."""

    def said(self, passage_ids: Collection[UUID], *, embedder_id: str, language: str) -> dict[UUID, Said]:
        """Return the text and the vectors of these turns and facts."""

    def measure(
        self,
        passage_ids: Collection[UUID],
        *,
        query: EmbeddedQuery | None,
        in_context: EmbeddedQuery | None,
        keywords: Keywords,
    ) -> list[Measured]:
        """Return what ranking needs to know of each passage. Passages that may not be seen are left out."""

    def cached_chunks(self, passage_ids: Collection[UUID]) -> dict[UUID, StoredChunk]:
        """Return by its own id the first chunk of each passage, as far as that needs no SQL."""

    def is_empty(self, query: EmbeddedQuery | None) -> bool:
        """Return whether there was nothing to search, given that a search for `query` found no candidate."""
