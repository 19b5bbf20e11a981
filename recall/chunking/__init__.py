"""Cut a text into overlapping chunks, reusing the previous version's chunks where possible."""

from collections import deque
from collections.abc import Sequence

from recall.chunking.cutter import Cutter, Span, Tokenizer
from recall.chunking.intact import find_intact

__all__ = ["Span", "Tokenizer", "cut"]


def cut(
    text: str, *, tokenizer: Tokenizer, size: int = 512, overlap: int = 64, keep: Sequence[str] = ()
) -> list[Span]:
    """Return the chunks of `text` in order. Together they hold all of the text that is not blank.

    `keep` holds the previous version's chunk texts. An old chunk that still appears in `text` stays a chunk,
    wherever it has moved to, and only the gaps between such chunks are cut again.
    """
    if not 0 <= overlap < size:
        raise ValueError(f"The overlap ({overlap}) must be at least 0 and less than the size ({size}).")
    if not text.strip():
        return []
    # Most texts this short are one chunk, and counting tokens is quicker than finding their offsets. An ASCII
    # character is at most one token, and SentencePiece may put one more token in front.
    if (len(text) < size and text.isascii()) or (len(text) <= 4 * size and tokenizer.count(text) <= size):
        return [Span(len(text) - len(text.lstrip()), len(text.rstrip()))]
    cutter = Cutter(text, tokenizer=tokenizer, size=size, overlap=overlap)
    if cutter.fits(cutter.whole):
        return [cutter.whole]

    chunks: list[Span] = []
    ahead = deque(find_intact(cutter, keep))
    while True:
        if _gap(cutter, chunks, ahead):
            _give_up_slivers(cutter, chunks, ahead)
        if gap := _gap(cutter, chunks, ahead):
            # The text's last chunk may be short, since the next append will fill it.
            new = cutter.cut(gap, even_ending=bool(ahead))
            chunks.extend(span for span in new if not ahead or span.start < ahead[0].start)
        if not ahead:
            return chunks
        chunks.append(ahead.popleft())


def _gap(cutter: Cutter, behind: list[Span], ahead: deque[Span]) -> Span | None:
    """Return the uncut text between the last chunk and the next intact chunk, with its overlap into both."""
    covered = behind[-1].end if behind else cutter.whole.start
    if covered == cutter.whole.end or (ahead and ahead[0].start < covered):
        return None
    start = cutter.start_after(behind[-1]) if behind else covered
    if not ahead:
        return Span(start, cutter.whole.end)
    return Span(start, cutter.end_before(ahead[0])) if start < ahead[0].start else None


def _give_up_slivers(cutter: Cutter, behind: list[Span], ahead: deque[Span]) -> None:
    """Merge a small gap or a small chunk with its neighbour, so that edits do not leave many tiny chunks."""
    if behind and cutter.is_sliver(behind[-1]):
        behind.pop()
    if ahead and cutter.is_sliver(ahead[0]):
        ahead.popleft()
    gap = _gap(cutter, behind, ahead)
    if gap and cutter.is_sliver(gap):
        if behind and not (ahead and cutter.count(ahead[0]) < cutter.count(behind[-1])):
            behind.pop()
        elif ahead:
            ahead.popleft()
