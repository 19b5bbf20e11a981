"""What every embedder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recall.chunking import Tokenizer, cut
from recall.embedders.errors import TextRejected

Vectors = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class PassageText:
    text: str
    speaker: str = ""

    @property
    def spoken(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


class Embedder(ABC):
    id: str
    floor: float
    """An answer whose best cosine is under this is empty."""
    knee: float
    """The cosine from which a match is a sure one."""
    tokenizer: Tokenizer

    @abstractmethod
    def embed_query(self, text: str) -> Vectors:
        """One vector of unit length."""

    @abstractmethod
    def embed_passages(self, passages: Sequence[PassageText]) -> list[Vectors]:
        """For each passage, one row of unit length for each of its windows."""


def windows(text: str, *, tokenizer: Tokenizer, size: int) -> list[str]:
    """`text` in pieces that a model can read whole, each overlapping the last by an eighth."""
    spans = cut(text, tokenizer=tokenizer, size=size, overlap=size // 8)
    if not spans:
        raise TextRejected("A blank text cannot be embedded.")
    return [text[span.start : span.end] for span in spans]


def unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise TextRejected("The embedder gave a vector that is all zeros or not finite.")
    return np.asarray(vectors / lengths, dtype=np.float32)
