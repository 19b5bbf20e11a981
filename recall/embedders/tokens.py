"""Find the token offsets in texts of any length."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # `Cores` decides how many threads there are.

import numpy as np
import tokenizers
from numpy.typing import NDArray
from tokenizers.pre_tokenizers import BertPreTokenizer

# Tokenizers take hundreds of bytes a character, and some take quadratic time over an unbroken run.
_PIECE = 8_000
_WORDS_COUNTED = 50_000


class PiecewiseTokenizer(ABC):
    def count(self, text: str) -> int:
        return len(self.spans(text))

    def spans(self, text: str) -> NDArray[np.int64]:
        parts = [
            np.fromiter(chain.from_iterable(self._offsets(piece)), dtype=np.int64).reshape(-1, 2) + start
            for start, piece in _pieces(text)
        ]
        return np.concatenate(parts)

    @abstractmethod
    def _offsets(self, piece: str) -> Sequence[tuple[int, int]]: ...


class ModelTokenizer(PiecewiseTokenizer):
    """Tokenizes with a model's own `tokenizer.json`."""

    def __init__(self, path: Path) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        # Published files often turn on padding and truncation. MiniLM's file would stop counting at 128
        # tokens.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # A literal "[SEP]" in a text is treated as ordinary text.
        self._tokenizer.encode_special_tokens = True
        self.special_tokens: int = self._tokenizer.num_special_tokens_to_add(False)
        self._reads_word_by_word = isinstance(self._tokenizer.pre_tokenizer, BertPreTokenizer)
        self._counts: dict[int, int] = {}
        """Looking a word up is far quicker than tokenizing it. Its hash is kept, and never its text."""

    def count(self, text: str) -> int:
        if len(text) > _PIECE or not self._reads_word_by_word:
            return super().count(text)
        words = text.split()
        known = list(map(self._counts.get, map(hash, words), repeat(0)))
        if all(known):
            return sum(known)
        return sum(count or self._count_word(word) for word, count in zip(words, known, strict=True))

    def _count_word(self, word: str) -> int:
        if len(self._counts) >= _WORDS_COUNTED:
            self._counts.clear()
        count = self._counts[hash(word)] = len(self._tokenizer.encode(word, add_special_tokens=False))
        return count

    def ids(self, text: str, *, limit: int) -> list[int]:
        """Return the token ids that the model reads, including the special tokens."""
        [encoding] = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)  # It skips offsets.
        encoding.truncate(limit - self.special_tokens)
        return list(self._tokenizer.post_process(encoding).ids)

    def _offsets(self, piece: str) -> Sequence[tuple[int, int]]:
        return list(self._tokenizer.encode(piece, add_special_tokens=False).offsets)


class EstimatingTokenizer(PiecewiseTokenizer):
    """Estimates tokens for a model whose vocabulary we lack.

    On prose it counts 7% to 29% more than tiktoken.
    """

    _TOKEN = re.compile(r"[A-Za-z]{1,6}|[0-9]{1,2}|\s{2,8}|\S")

    def count(self, text: str) -> int:
        return self._TOKEN.subn("", text)[1]

    def _offsets(self, piece: str) -> Sequence[tuple[int, int]]:
        return list(map(re.Match.span, self._TOKEN.finditer(piece)))


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Split a long text into pieces, before whitespace where possible so that no word's tokens change."""
    start = 0
    while len(text) - start > _PIECE:
        blank = max(text.rfind(each, start + _PIECE // 2, start + _PIECE) for each in " \n")
        end = blank if blank > 0 else start + _PIECE
        yield start, text[start:end]
        start = end
    yield start, text[start:]
