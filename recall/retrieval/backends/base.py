from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Protocol
from uuid import UUID

from pgvector import HalfVector

from recall.embedders import Vectors
from recall.ranking.bm25 import LENGTH_WEIGHT, WeightedTerm
from recalld_core.db.sql import Bindings


class Measured(NamedTuple):
    passage_id: UUID
    chunk_id: UUID
    occurred_at: datetime
    cosine: float | None
    cosine_in_context: float | None
    keywords: float
    coverage: float
    identified: bool
    dedupe_key: str | None
    speaker: str
    role: str
    position: int | None
    length: int
    stated: float | None
    """As `stated_terms` gives it. None for a document."""


@dataclass(frozen=True, kw_only=True)
class Keywords:
    """Terms to search with."""

    terms: Sequence[WeightedTerm]
    mean_length: float

    def scored(self, bind: Bindings) -> str:
        """SQL that aggregates rows of `posting` into `keywords`, `coverage` and `identified`."""
        weights = bind([each.weight for each in self.terms])
        weight = f"({weights}::float8[])[array_position({self.term_array(bind)}, posting.term)]"
        identifiers = bind([each.term for each in self.terms if each.identifies])
        return f"""
            sum({self.worth(weight, bind)}) AS keywords,
            sum({weight}) AS coverage,
            bool_or(posting.term = ANY({identifiers}::text[])) AS identified
        """

    def worth(self, weight: str, bind: Bindings) -> str:
        """SQL for what one `posting` adds to BM25."""
        length_cost = bind(LENGTH_WEIGHT / max(self.mean_length, 1.0))
        saturation = f"{bind(1 - LENGTH_WEIGHT)}::float8 + {length_cost}::float8 * posting.length"
        return f"{weight} * posting.count / (posting.count + {saturation})"

    def score_of(self, passage: str, bind: Bindings) -> str:
        """SQL for those three of one passage, all null when it holds none of the terms."""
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


@dataclass(frozen=True, kw_only=True)
class CorpusStats:
    passages: int
    mean_length: float
    speakers: list[str]


class SearchBackend(Protocol):
    """The functions that `Stored` calls define these. `recall.search.copies` gives their answers sooner."""

    def nearest(self, probe: EmbeddedQuery, *, limit: int) -> dict[UUID, float]: ...

    def document_frequencies(self, terms: Collection[str]) -> dict[str, int]: ...

    def keyword_search(self, keywords: Keywords, *, limit: int) -> list[UUID]: ...

    def neighbours(self, passage_ids: Collection[UUID]) -> Mapping[UUID, Sequence[UUID]]: ...

    def measure(
        self,
        passage_ids: Collection[UUID],
        *,
        query: EmbeddedQuery | None,
        in_context: EmbeddedQuery | None,
        keywords: Keywords,
    ) -> list[Measured]: ...
