"""Decide where the chunks of one text start and end. The text is tokenized only once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from recall.chunking.boundaries import best_break, character_start, skip_blank, trim_end

# A limit on tokens does not limit length, because WordPiece drops whitespace and reads any unbroken run as
# one unknown token. Prose has 4 to 5 characters a token, so this cap does not affect it.
CHARACTERS_PER_TOKEN = 10
# This share of a chunk, or of an overlap, may be given up in order to cut at a better place.
SLACK = 0.15


class Tokenizer(Protocol):
    def count(self, text: str) -> int: ...

    def spans(self, text: str) -> NDArray[np.int64]:
        """Return one row for each token, in order, with the token's start and end offsets."""


@dataclass(frozen=True, slots=True)
class Span:
    """A chunk is `text[start:end]`."""

    start: int
    end: int


class Cutter:
    def __init__(self, text: str, *, tokenizer: Tokenizer, size: int, overlap: int) -> None:
        self.text, self.size, self.overlap = text, size, overlap
        self.whole = Span(skip_blank(text, 0), len(text.rstrip()))
        self._starts, self._ends = np.ascontiguousarray(tokenizer.spans(text).T)

    def count(self, span: Span) -> int:
        return int(self._starts.searchsorted(span.end) - self._ends.searchsorted(span.start, "right"))

    def fits(self, span: Span) -> bool:
        return span.end <= self.forward(span.start, self.size)

    def is_sliver(self, span: Span) -> bool:
        return span.end < self.forward(span.start, self.size // 2)

    def forward(self, at: int, tokens: int) -> int:
        """Return the offset that lies `tokens` tokens after `at`, within the cap on characters."""
        beyond = int(self._ends.searchsorted(at, "right")) + tokens
        reach = int(self._starts[beyond]) if beyond < len(self._starts) else len(self.text)
        return max(at + 1, min(reach, at + tokens * CHARACTERS_PER_TOKEN))

    def back(self, at: int, tokens: int) -> int:
        first = int(self._starts.searchsorted(at)) - tokens
        reach = int(self._starts[first]) if 0 <= first < len(self._starts) else 0
        return min(at - 1, max(reach, at - tokens * CHARACTERS_PER_TOKEN))

    def cut(self, region: Span, *, even_ending: bool) -> Iterator[Span]:
        """Yield full-sized chunks that cover `region`.

        With `even_ending`, the last two share the remainder.
        """
        rest = region
        covered = region.start
        while not self.fits(rest):
            tokens = self.size
            if even_ending and self.size < (left := self.count(rest)) < 1.5 * self.size:
                tokens = min(self.size, round((left + self.overlap) / 2 * (1 + SLACK / 2)))
            chunk = Span(rest.start, self._end(rest.start, tokens=tokens, past=covered))
            yield chunk
            rest, covered = Span(self.start_after(chunk), region.end), chunk.end
        yield rest

    def start_after(self, chunk: Span) -> int:
        """Return where the next chunk starts.

        It overlaps `chunk` unless a very wide blank separates the two.
        """
        fresh = skip_blank(self.text, chunk.end)
        if not self.overlap:
            return fresh
        low = max(self.back(chunk.end, self.overlap) - 1, (chunk.start + chunk.end) // 2)
        high = max(low, self.back(chunk.end, _less_slack(self.overlap)))
        start = skip_blank(
            self.text, best_break(self.text, origin=chunk.start, low=low, high=high, latest=False)
        )
        return start if start > chunk.start and self.fits(Span(start, fresh + 1)) else fresh

    def end_before(self, chunk: Span) -> int:
        """Return where a new chunk that comes just before `chunk` ends. This mirrors `start_after`."""
        end = chunk.start
        if self.overlap:
            high = min(self.forward(chunk.start, self.overlap), (chunk.start + chunk.end) // 2)
            low = min(high, self.forward(chunk.start, _less_slack(self.overlap)))
            end = best_break(self.text, origin=chunk.start, low=low, high=high, latest=True)
        while self.text[end - 1].isspace():
            end -= 1
        return end

    def splits_a_character(self, span: Span) -> bool:
        origin = max(0, span.start - self.size * CHARACTERS_PER_TOKEN)
        return (
            character_start(self.text, origin=origin, at=span.start) != span.start
            or character_start(self.text, origin=span.start, at=span.end) != span.end
        )

    def _end(self, start: int, *, tokens: int, past: int) -> int:
        least = skip_blank(self.text, past) + 1
        high = max(least, self.forward(start, tokens))
        low = max(least, self.forward(start, _less_slack(tokens)))
        end = best_break(self.text, origin=start, low=low, high=high, latest=True)
        return trim_end(self.text, start, max(end, least))


def _less_slack(tokens: int) -> int:
    return max(1, int(tokens * (1 - SLACK)))
