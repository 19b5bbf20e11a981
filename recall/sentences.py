"""Split a turn into the sentences by which it is found and quoted."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_BREAK = re.compile(r"""(?<=[.!?\u2026\u061f])["')\]]*+(?=\s)|(?<=[\u3002\uff01\uff1f])|(?=\n)""")
# A full stop after a title, an initial or the number of a list's item ends no sentence.
_NO_END = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|e\.g|i\.e|[A-Z])|^\W*\d{1,2})\.\Z")
_WORD = re.compile(r"\w")
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")


def sentence_spans(text: str) -> list[Span]:
    """Return where each sentence starts and ends. A line break ends one, and code blocks are skipped."""
    spans: list[Span] = []
    start = 0
    for block in CODE_BLOCK.finditer(text):
        spans += _sentences(text, start, block.start())
        start = block.end()
    return [*spans, *_sentences(text, start, len(text))]


def is_question(sentence: str) -> bool:
    return sentence.rstrip("\"')] ").endswith(_QUESTION_MARKS)


def _sentences(text: str, start: int, end: int) -> Iterator[Span]:
    for stop in [*(found.end() for found in _BREAK.finditer(text, start, end)), end]:
        piece = text[start:stop]
        if stop < end and text[stop] != "\n" and _NO_END.search(piece.lstrip()[-12:]):
            continue
        if _WORD.search(piece):
            yield start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
        start = stop
