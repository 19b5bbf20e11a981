"""Weigh the terms of a query for BM25. Search adds up the weights of the terms that a passage holds."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from recall.keywords import is_identifier

LENGTH_WEIGHT = 0.3
"""This is BM25's `b`, and `k1` is 1.

It was chosen on LoCoMo, where the usual 0.75 favours very short turns.
"""
MAX_RARE_TERM_FREQUENCY = 3
"""A term with a digit is an identifier only in this many passages or fewer.

Otherwise it is a year or a price.
"""
TERMS_IN_A_WHOLE_QUESTION = 3
"""A question that stands by itself weighs about as much as this many rare terms.

It was chosen on MTRAG-UN.
"""
MAX_TERMS = 64
"""A long query is searched by only this many of its rarest terms, which limits the work."""


@dataclass(frozen=True, kw_only=True)
class WeightedTerm:
    term: str
    weight: float
    identifies: bool


@dataclass(frozen=True, kw_only=True)
class Weighing:
    terms: list[WeightedTerm]
    """The terms that some passage holds, each weighted by its share of the query's total rarity."""
    said: float
    """If the query is a follow-up, this estimates the share of the whole question that its own terms make up.
    """
    is_telling: bool
    """Whether holding all the terms is evidence of a match. One common word, such as "thanks", is not."""


def weigh(terms: Collection[str], *, frequencies: Mapping[str, int], passages: int) -> Weighing:
    """Weigh each term by its rarity.

    Terms that no passage holds still count, so a partial match scores low.
    """

    def rarity(held_by: int) -> float:
        return math.log(1 + (max(passages - held_by, 0) + 0.5) / (held_by + 0.5))

    total = math.fsum(rarity(frequencies.get(term, 0)) for term in terms)
    weighted = [
        WeightedTerm(
            term=term,
            weight=rarity(frequencies[term]) / total,
            identifies=frequencies[term] <= MAX_RARE_TERM_FREQUENCY and is_identifier(term),
        )
        for term in sorted(frequencies, key=lambda term: (frequencies[term], term))[:MAX_TERMS]
    ]
    return Weighing(
        terms=weighted,
        said=min(1.0, total / (TERMS_IN_A_WHOLE_QUESTION * rarity(0))),
        is_telling=len(terms) > 1 or sum(frequencies.values()) <= MAX_RARE_TERM_FREQUENCY,
    )
