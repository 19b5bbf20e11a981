"""The interface that every embedder implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recall.chunking import Tokenizer, cut
from recall.embedders.errors import EmbedderError, TextRejected

Vectors = NDArray[np.float32]
Outcome = Vectors | EmbedderError


@dataclass(frozen=True, slots=True)
class PassageText:
    text: str
    speaker: str = ""

    @property
    def spoken(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


@dataclass(frozen=True, slots=True)
class Embedded:
    """Holds each text's vectors or its error, and the number of tokens that the provider counted."""

    outcomes: list[Outcome]
    tokens: int

    def vectors(self) -> list[Vectors]:
        """Return all the vectors, or raise the first error."""
        for outcome in self.outcomes:
            if isinstance(outcome, EmbedderError):
                raise outcome
        return [outcome for outcome in self.outcomes if not isinstance(outcome, EmbedderError)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Model:
    """The limits and similarity thresholds of one embedding model."""

    floor: float = 0.0  # A model that has not been measured hides no result.
    knee: float = 0.5
    window: int = 128
    """One vector represents this many tokens of a passage."""
    query_window: int | None = None
    dimensions: int | None = None
    query_prefix: str = ""
    passage_prefix: str = ""


class Embedder(ABC):
    QUERY_SECONDS = 1.8
    BULK_SECONDS = 20.0

    round_chars: int
    """This much text takes a second or two to embed, which is how long a small write waits behind a bulk one.
    """

    def __init__(self, embedder_id: str, *, model: Model, tokenizer: Tokenizer) -> None:
        self.id, self.model, self.tokenizer = embedder_id, model, tokenizer
        # A recall returns nothing if its best cosine is under the floor. A cosine at or above the knee is a
        # confident match.
        self.floor, self.knee = model.floor, model.knee

    @abstractmethod
    def embed_windows(self, texts: Sequence[str], *, seconds: float) -> Embedded:
        """Return one unit vector for each text. No text may be longer than the model can read."""

    def embed_query(self, text: str) -> Vectors:
        return self.attempt_query(text).vectors()[0]

    def embed_passages(self, passages: Sequence[PassageText]) -> list[Vectors]:
        return self.attempt_passages(passages).vectors()

    def attempt_query(self, text: str) -> Embedded:
        """Embed a query as one unit vector.

        A query that is too long for the model gets the mean of its windows.
        """
        size = self.model.query_window or self.model.window
        result = self._attempt([text], prefix=self.model.query_prefix, size=size, seconds=self.QUERY_SECONDS)
        rows = result.outcomes[0]
        return Embedded([rows if isinstance(rows, EmbedderError) else unit(rows.mean(axis=0))], result.tokens)

    def attempt_passages(self, passages: Sequence[PassageText], *, seconds: float = BULK_SECONDS) -> Embedded:
        """Embed each passage as one unit vector for each window.

        A failed passage does not fail the others.
        """
        texts = [passage.spoken for passage in passages]
        return self._attempt(texts, prefix=self.model.passage_prefix, size=self.model.window, seconds=seconds)

    def _attempt(self, texts: Sequence[str], *, prefix: str, size: int, seconds: float) -> Embedded:
        windows = [
            [
                prefix + text[span.start : span.end]
                for span in cut(text, tokenizer=self.tokenizer, size=size, overlap=size // 8)
            ]
            for text in texts
        ]
        distinct = list(dict.fromkeys(window for each in windows for window in each))
        result = self.embed_windows(distinct, seconds=seconds) if distinct else Embedded([], 0)
        found = dict(zip(distinct, result.outcomes, strict=True))
        return Embedded([_stack([found[window] for window in each]) for each in windows], result.tokens)


def unit(vector: Vectors) -> Outcome:
    length = np.linalg.norm(vector.astype(np.float64))
    if not (np.isfinite(length) and length):
        return TextRejected("The embedder gave this text a vector that is all zeros or not finite.")
    return np.asarray(vector / length, dtype=np.float32)


def _stack(windows: Sequence[Outcome]) -> Outcome:
    if not windows:
        return TextRejected("A blank text cannot be embedded.")
    try:
        return np.stack(Embedded(list(windows), 0).vectors())
    except EmbedderError as error:
        return error
