"""Decide what an embedder is given of a turn. Keywords always cover the whole text.

Secrets are masked. Code and Markdown's signs are left out of an assistant's long answer, which saves a third
of a chat's tokens. The prose is not shortened, because the `chunking-as-answers` benchmark would suffer.
"""

import re
from functools import cached_property

from recall.masking import mask
from recall.models.sources import ASSISTANT, PAIR
from recall.sentences import CODE_BLOCK

LONG_ANSWER = 1_000
CODE_CHARS = 200
"""This much is embedded of a chunk that has nothing but code, since every chunk needs a vector."""

_MARKUP = re.compile(r"^[ \t]*(?:[#>*+-]++|\d{1,2}\.)[ \t]|[*`|]++|-{3,}+|_{3,}+", re.MULTILINE)
_WORD = re.compile(r"\w")


class Embeddable:
    """The text of a turn or a fact, read as a whole because a secret or a code block can span chunks."""

    def __init__(self, text: str, *, role: str) -> None:
        self._masked = mask(text)
        question, is_answered, _ = text.partition("\nA: ") if role == PAIR else ("", role == ASSISTANT, "")
        is_long = is_answered and len(text) - len(question) > LONG_ANSWER
        self._answer_start = len(question) if is_long else len(text)

    def chunk(self, start: int, end: int) -> str:
        middle = min(max(start, self._answer_start), end)
        if middle == end:
            return self._masked[start:end]
        lines = _MARKUP.sub(" ", self._prose[middle:end]).splitlines()
        prose = [" ".join(line.split()) for line in lines if _WORD.search(line)]
        return "\n".join(
            [self._masked[start:middle], *(prose or [self._masked[middle:end][:CODE_CHARS]])]
        ).strip()

    @cached_property
    def _prose(self) -> str:
        """Return the text with blanks in place of its code blocks, so that the offsets stay the same."""
        return CODE_BLOCK.sub(lambda block: " " * len(block[0]), self._masked)
