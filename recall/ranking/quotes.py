"""Cut the part of a turn that bears on a query, so that a context can quote it and leave the rest out."""

import re
from collections.abc import Mapping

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


def best_span(text: str, *, weights: Mapping[str, float], window: Span, language: str, length: int) -> Span:
    """Return the sentence that best matches the query, with as many sentences around it as fit in `length`.

    `weights` are those of the query's terms, and `window` is the stretch that is nearest in meaning.
    """
    if len(text) <= max(length, SHORT_TURN):
        return 0, len(text)
    spans = _units(text)

    def worth(span: Span) -> float:
        held = terms(text[span[0] : span[1]], language=language)
        is_near = span[0] < window[1] and span[1] > window[0]
        # A heading such as "Budget:" holds the query's terms and says nothing.
        substance = min(1.0, held.total() / 6)
        if len(_CODE_SIGN.findall(text, *span)) >= 3:  # A chunk can start inside a code block.
            substance /= 3
        matched = sum(weights.get(term, 0.0) for term in held) + NEAR_BEST_WINDOW * is_near
        return max(matched, 0.001) * substance  # Where nothing matches, substance alone decides.

    worths = [worth(span) for span in spans]
    first = last = worths.index(max(worths))
    while fitting := [
        place
        for place in (last + 1, first - 1)
        if 0 <= place < len(spans) and spans[max(place, last)][1] - spans[min(place, first)][0] <= length
    ]:
        place = max(fitting, key=worths.__getitem__)
        first, last = min(first, place), max(last, place)
    return spans[first][0], spans[last][1]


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
