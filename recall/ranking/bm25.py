"""What each of a query's terms is worth. Search adds up the worth of those that a passage holds."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from recall.keywords import is_identifier

LENGTH_WEIGHT = 0.3
"""BM25's `b`; its `k1` is 1. Chosen on LoCoMo, where the usual 0.75 favours turns that say little."""
MAX_RARE_TERM_FREQUENCY = 3
"""A term with a digit that more passages hold is a year or a price, and no identifier."""
TERMS_IN_A_WHOLE_QUESTION = 3
"""Chosen on MTRAG-UN."""
MOST_TERMS = 64
"""A pasted page is searched by its rarest terms, which bounds the work."""


@dataclass(frozen=True, kw_only=True)
class WeightedTerm:
    term: str
    weight: float
    identifies: bool


@dataclass(frozen=True, kw_only=True)
class Weighing:
    terms: list[WeightedTerm]
    """Those that some passage holds, each with its share of the query's total rarity."""
    said: float
    """If the query is a follow-up: about how much of the whole question its own terms make up."""
    is_telling: bool
    """Whether holding all the terms proves anything. One common word, such as "thanks", does not."""


def weigh(terms: Collection[str], *, frequencies: Mapping[str, int], passages: int) -> Weighing:
    """Terms that no passage holds still take their share, so matching what is left earns little."""

    def rarity(held_by: int) -> float:
        return math.log(1 + (max(passages - held_by, 0) + 0.5) / (held_by + 0.5))

    total = math.fsum(rarity(frequencies.get(term, 0)) for term in terms)
    weighted = [
        WeightedTerm(
            term=term,
            weight=rarity(frequencies[term]) / total,
            identifies=frequencies[term] <= MAX_RARE_TERM_FREQUENCY and is_identifier(term),
        )
        for term in sorted(frequencies, key=lambda term: (frequencies[term], term))[:MOST_TERMS]
    ]
    return Weighing(
        terms=weighted,
        said=min(1.0, total / (TERMS_IN_A_WHOLE_QUESTION * rarity(0))),
        is_telling=len(terms) > 1 or sum(frequencies.values()) <= MAX_RARE_TERM_FREQUENCY,
    )
