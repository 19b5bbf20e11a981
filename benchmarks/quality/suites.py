"""What a quality benchmark is made of: things to store, questions to ask, and a measure of each answer."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Document:
    id: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Turn:
    id: str
    text: str
    user: str
    session: str
    role: str = "user"
    speaker: str | None = None
    occurred_at: datetime | None = None


@dataclass(frozen=True)
class Span:
    """A stretch of one stored document or turn, as a result names it."""

    source: str
    start: int
    end: int


Measure = Callable[[Sequence[Span]], float]


@dataclass(frozen=True, kw_only=True)
class Question:
    id: str
    text: str
    measure: Measure
    tuning: bool
    """Constants were chosen on the tuning questions, so the others give the honest figure."""
    user: str | None = None
    session: str | None = None


@dataclass(frozen=True, kw_only=True)
class Suite:
    top_k: int
    questions: Sequence[Question]
    documents: Sequence[Document] = ()
    turns: Sequence[Turn] = ()
    kind: str | None = None
    """Ask for sources of this kind only."""

    def sampled(self, count: int | None) -> Self:
        if count is None or count >= len(self.questions):
            return self
        chosen = sorted(random.Random(0).sample(range(len(self.questions)), count))
        return self.asking([self.questions[index] for index in chosen])

    def asking(self, questions: Sequence[Question]) -> Self:
        """With just these questions, and without the turns that none of them can see."""
        users = {question.user for question in questions}
        return replace(self, questions=questions, turns=[turn for turn in self.turns if turn.user in users])


def share_of(sources: set[str]) -> Measure:
    return lambda found: len(sources & {span.source for span in found}) / len(sources)


def any_of(sources: set[str]) -> Measure:
    return lambda found: float(any(span.source in sources for span in found))


def share_of_words(document: Document, excerpts: Sequence[tuple[int, int]]) -> Measure:
    """The share of the excerpts' words that lie whole inside a result."""
    words = {
        word.span()
        for start, end in excerpts
        for word in re.compile(r"\S+").finditer(document.text, start, end)
    }

    def measure(found: Sequence[Span]) -> float:
        spans = [span for span in found if span.source == document.id]
        return sum(any(s.start <= start and end <= s.end for s in spans) for start, end in words) / len(words)

    return measure
