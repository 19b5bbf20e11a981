"""Search by keywords: BM25 over the postings of the eligible passages."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

from recall.ranking.bm25 import LENGTH_WEIGHT, WeightedTerm
from recall.search.eligible import Eligible
from recalld_core.db.sql import Bindings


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


def postings_of(terms: Collection[str], eligible: Eligible, bind: Bindings) -> str:
    """FROM items for `posting`. Given two ANYs, a generic plan would rather read all the tenant's."""
    scope_ids, asked = bind.ids(eligible.scope_ids), bind(list(terms))
    return f"""unnest({scope_ids}) scope (id), unnest({asked}::text[]) asked (term), LATERAL (
        SELECT * FROM recall_posting
        WHERE tenant_id = %(tenant)s AND scope_id = scope.id AND term = asked.term
        OFFSET 0
    ) posting"""


def count_holders(eligible: Eligible, terms: Collection[str]) -> dict[str, int]:
    """How many passages hold each term. Terms that none holds are left out."""
    if not terms:
        return {}
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT posting.term, count(*)
        FROM {postings_of(terms, eligible, bind)}
        WHERE {eligible.rows("posting", bind)}
        GROUP BY posting.term
    """)
    return dict(rows)


def best_worded(eligible: Eligible, keywords: Keywords, *, limit: int) -> list[UUID]:
    """The passages with the highest BM25, best first, after any that hold one of the query's identifiers."""
    if not keywords.terms:
        return []
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT posting.passage_id, {keywords.scored(bind)}
        FROM {postings_of([each.term for each in keywords.terms], eligible, bind)}
        WHERE {eligible.rows("posting", bind)}
        GROUP BY posting.passage_id
        ORDER BY identified DESC, keywords DESC, posting.passage_id DESC
        LIMIT {bind(limit)}
    """)
    return [passage_id for passage_id, *_ in rows]
