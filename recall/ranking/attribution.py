"""Work out which of a recall's hits an answer really used.

A product names the recall that an answer drew on, but the answer seldom uses every hit of it.
"""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass

from recall import keywords

_SENTENCE_END = re.compile(r"(?<=[.!?\u3002])\s+|\n")
# A sentence is taken to repeat a hit if the hit holds at least this many, and this share, of its terms.
MIN_TERMS, MIN_SHARE = 2, 0.4


@dataclass(frozen=True, kw_only=True)
class GivenHit:
    """A chunk that the model was given before it answered."""

    terms: Set[str] | None
    """These are the chunk's keyword terms, or None if it has been erased."""
    match: float
    """How well the chunk matched the recall's query."""
    is_users: bool
    """Whether the chunk is something that a user said."""
    changed: bool


def used_changed_hit(answer: str, hits: Sequence[GivenHit], *, knee: float, language: str) -> bool:
    """Say whether the answer rests on a hit that has changed since. `hits` are best first."""
    # An erased hit cannot be compared with the answer, so a sure match is assumed to have been used.
    if any(hit.terms is None and hit.match >= knee for hit in hits):
        return True
    repeated = _repeated_hits(answer, hits, language=language)
    if any(hit.changed for hit in repeated):
        return True
    if any(not hit.is_users for hit in repeated):
        return False
    # The answer is all in its own words, so it is taken to rest on the best hit, if that was a sure match.
    best = next((hit for hit in hits if not hit.is_users), None)
    return best is not None and best.changed and best.match >= knee


def _repeated_hits(answer: str, hits: Sequence[GivenHit], *, language: str) -> list[GivenHit]:
    """Return for each sentence of the answer the hit that it repeats, if any. An unchanged hit wins a tie."""
    terms_of = [(hit, hit.terms or frozenset()) for hit in hits]
    repeated = []
    for sentence in _SENTENCE_END.split(answer):
        terms = set(keywords.terms(sentence, language=language))
        shared, hit = max(
            ((len(terms & held), hit) for hit, held in terms_of),
            key=lambda each: (each[0], not each[1].changed),
        )
        if shared >= max(MIN_TERMS, MIN_SHARE * len(terms)):
            repeated.append(hit)
    return repeated
