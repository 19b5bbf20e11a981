"""Find the previous version's chunks in a new text, in one pass over the text."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain

from recall.chunking.cutter import Cutter, Span

_OPENING = 24
# A repetitive text can look like the start of an old chunk at every character. After this many false matches
# the rest is cut again, which costs embeddings but limits the time.
_FALSE_LEADS = 100_000


def find_intact(cutter: Cutter, old_texts: Sequence[str]) -> Iterator[Span]:
    """Yield the old chunks that are still valid in the new text, each starting and ending after the last."""
    known = sorted(old for old in old_texts if old and old == old.strip())
    if not known:
        return
    text, longest = cutter.text, max(map(len, known))
    width = min(_OPENING, *map(len, known))
    openings = {old[:width] for old in known}
    false_leads = 0
    last: Span | None = None
    while known:
        for start in _places_after(cutter, last):
            if text[start : start + width] not in openings:
                continue
            # In sorted order, the longest old chunk that matches at this offset comes just before the text
            # itself.
            nearest = bisect_right(known, text[start : start + longest]) - 1
            old = known[nearest]
            span = Span(start, start + len(old))
            if text.startswith(old, start) and _may_follow(cutter, span, last):
                del known[nearest]  # Otherwise a short chunk could be matched over and over.
                yield (last := span)
                break
            false_leads += 1
            if false_leads == _FALSE_LEADS:
                return
        else:
            return


def _may_follow(cutter: Cutter, span: Span, last: Span | None) -> bool:
    return (last is None or span.end > last.end) and cutter.fits(span) and not cutter.splits_a_character(span)


def _places_after(cutter: Cutter, last: Span | None) -> Iterator[int]:
    """Yield the offsets to try next. The usual start comes first, so that repeats are not all matched."""
    if last is None:
        return iter(range(cutter.whole.start, cutter.whole.end))
    usual = min(cutter.start_after(last), last.end)
    earliest = max(last.start + 1, cutter.back(last.end, 2 * cutter.overlap + 1))
    return chain(range(usual, last.end), reversed(range(earliest, usual)), range(last.end, cutter.whole.end))
