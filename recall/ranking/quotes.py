"""Cut the part of a turn that bears on a query, so that a context can quote it and leave the rest out."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from recall.keywords import terms
from recall.sentences import Span, sentence_spans

# These lengths are in characters, and were chosen on BEAM.
SHORT_TURN = 200
"""A turn up to this length is quoted whole."""
SHORTEST_STATEMENT, USUAL_QUOTE, LONGEST_SENTENCE = 50, 260, 420
NEAR_BEST_WINDOW = 0.12
"""A sentence gains this much, as a share of the query's terms, for being in the window nearest in meaning."""

_CLOSING_REQUEST = re.compile(
    r"[,;] (?:and |so |but )?(?:(?:can|could|would|will|do) you|(?:how|what|which) (?:can|do|should|would)"
    r"|should i|any )[^.!?]*\?$",
    re.IGNORECASE,
)
_CODE_SIGN = re.compile(r"[{}\[\];=<>_]")


class Sentence(NamedTuple):
    start: int
    end: int
    terms: tuple[str, ...]
    substance: float
    """This is under 1 for code, or a heading such as "Budget:", which can match and still say nothing."""


def sentences_of(text: str, *, language: str) -> list[Sentence]:
    sentences = []
    for start, end in _units(text):
        held = terms(text[start:end], language=language)
        substance = min(1.0, held.total() / 6)
        if len(_CODE_SIGN.findall(text, start, end)) >= 3:  # A chunk can start inside a code block.
            substance /= 3
        sentences.append(Sentence(start, end, tuple(map(sys.intern, held)), substance))
    return sentences


def best_span(
    sentences: Sequence[Sentence], *, weights: Mapping[str, float], window: Span, length: int
) -> Span:
    """Return the sentence that best matches the query, with as many sentences around it as fit in `length`.

    `weights` are those of the query's terms, and `window` is the stretch that is nearest in meaning.
    """
    worths = []
    for start, end, held, substance in sentences:
        is_near = start < window[1] and end > window[0]
        matched = sum(filter(None, map(weights.get, held))) + NEAR_BEST_WINDOW * is_near
        worths.append(max(matched, 0.001) * substance)  # Where nothing matches, substance alone decides.
    first = last = worths.index(max(worths))
    while fitting := [
        place
        for place in (last + 1, first - 1)
        if 0 <= place < len(sentences)
        and sentences[max(place, last)].end - sentences[min(place, first)].start <= length
    ]:
        place = max(fitting, key=worths.__getitem__)
        first, last = min(first, place), max(last, place)
    return sentences[first].start, sentences[last].end


def without_closing_request(text: str, span: Span) -> Span:
    """Shorten "We launch on 3 May, can you help me prepare?" to the statement that it makes."""
    start, end = span
    request = _CLOSING_REQUEST.search(text, start + SHORTEST_STATEMENT, end)
    return (start, request.start()) if request else span


def _units(text: str) -> list[Span]:
    """Return the sentences, with overlong ones cut between words. A text of code alone is cut by length."""
    units = []
    for start, end in sentence_spans(text) or [(0, len(text))]:
        while end - start > LONGEST_SENTENCE:
            space = text.rfind(" ", start + USUAL_QUOTE // 2, start + USUAL_QUOTE)
            stop = space if space > 0 else start + USUAL_QUOTE
            units.append((start, stop))
            start = stop + (space > 0)
        units.append((start, end))
    return units
