"""What every embedder offers."""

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
    """For each text, its vectors or the reason it has none; and the tokens that a provider counted."""

    outcomes: list[Outcome]
    tokens: int

    def vectors(self) -> list[Vectors]:
        """All the vectors, or the first error, raised."""
        for outcome in self.outcomes:
            if isinstance(outcome, EmbedderError):
                raise outcome
        return [outcome for outcome in self.outcomes if not isinstance(outcome, EmbedderError)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Model:
    """What has to be known about a model to use it well."""

    floor: float = 0.0  # with no measurement, hide nothing
    knee: float = 0.5
    window: int = 128
    """Tokens of a passage that one vector stands for."""
    query_window: int | None = None
    dimensions: int | None = None
    query_prefix: str = ""
    passage_prefix: str = ""


class Embedder(ABC):
    QUERY_SECONDS = 1.8
    BULK_SECONDS = 20.0

    round_chars: int
    """Text for a second or two of work, which is how long a small queued write waits behind a bulk one."""

    def __init__(self, embedder_id: str, *, model: Model, tokenizer: Tokenizer) -> None:
        self.id, self.model, self.tokenizer = embedder_id, model, tokenizer
        # An answer whose best cosine is under the floor is empty. From the knee up, a match is a sure one.
        self.floor, self.knee = model.floor, model.knee

    @abstractmethod
    def embed_windows(self, texts: Sequence[str], *, seconds: float) -> Embedded:
        """One unit vector for each text, none of them longer than the model reads."""

    def embed_query(self, text: str) -> Vectors:
        return self.attempt_query(text).vectors()[0]

    def embed_passages(self, passages: Sequence[PassageText]) -> list[Vectors]:
        return self.attempt_passages(passages).vectors()

    def attempt_query(self, text: str) -> Embedded:
        """One unit vector. A query longer than the model reads gets the mean of its windows."""
        size = self.model.query_window or self.model.window
        result = self._attempt([text], prefix=self.model.query_prefix, size=size, seconds=self.QUERY_SECONDS)
        rows = result.outcomes[0]
        return Embedded([rows if isinstance(rows, EmbedderError) else unit(rows.mean(axis=0))], result.tokens)

    def attempt_passages(self, passages: Sequence[PassageText], *, seconds: float = BULK_SECONDS) -> Embedded:
        """For each passage a unit row for each window. One passage's failure does not cost the others."""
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
