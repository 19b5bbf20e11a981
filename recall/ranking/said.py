"""A turn's passage or a fact, with what ranking has worked out about its text.

None of that depends on the query. Each part is worked out on first use, and the scope cache keeps it.
"""

from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

import numpy as np

from recall.embedders import Vectors
from recall.keywords import terms
from recall.ranking import wording
from recall.ranking.quotes import Sentence, sentences_of
from recall.sentences import Span, is_question, sentence_spans

FILLER = terms(
    "really very just also too quite lot said go do remember know tell remind again please",
    language="english",
).keys()


@dataclass(kw_only=True, eq=False)
class Said:
    text: str
    vectors: Vectors
    session: UUID | None
    language: str
    turn_id: UUID | None
    """This is the turn itself, or the turn in which the fact was noticed."""
    is_corrected: bool
    """Whether this is a fact that the product has corrected since it was noticed."""

    @cached_property
    def content(self) -> frozenset[str]:
        return frozenset(terms(self.text, language=self.language).keys() - FILLER)

    @cached_property
    def sentences(self) -> list[Sentence]:
        return sentences_of(self.text, language=self.language)

    @cached_property
    def is_all_questions(self) -> bool:
        return all(is_question(self.text[start:end]) for start, end in sentence_spans(self.text))

    @cached_property
    def is_courtesy(self) -> bool:
        return wording.is_courtesy(self.text)

    @cached_property
    def is_empty_reply(self) -> bool:
        return wording.is_empty_reply(self.text)

    @cached_property
    def records_decision(self) -> bool:
        return wording.records_decision(self.text)

    @cached_property
    def announces_change(self) -> bool:
        return wording.announces_change(self.text)

    @cached_property
    def change(self) -> str:
        """Return the first sentence that announces a change, or a blank if there is none."""
        if not self.announces_change:
            return ""
        sentences = (self.text[start:end] for start, end in sentence_spans(self.text))
        return next(filter(wording.announces_change, sentences), "")

    @cached_property
    def change_terms(self) -> frozenset[str]:
        return frozenset(terms(self.change, language=self.language))

    @cached_property
    def changed_subjects(self) -> set[str]:
        return wording.subjects_changed_by(self.change)

    @cached_property
    def subjects(self) -> set[str]:
        return wording.subjects_of(self.text)

    def analyse(self) -> None:
        """Work out now the parts that are slow, so that no recall waits for them."""
        _ = self.content, self.sentences, self.change

    def cosine(self, other: "Said") -> float:
        if not (self.vectors.size and other.vectors.size):
            return 0.0
        return float((self.vectors @ other.vectors.T).max())

    def best_window(self, query: Vectors | None) -> Span:
        """Estimate where the window nearest to the query is. Windows are about equally long."""
        if query is None or len(self.vectors) <= 1:
            return 0, len(self.text)
        place, size = int(np.argmax(self.vectors @ query)), len(self.text) / len(self.vectors)
        return int(place * size), int((place + 1) * size)


UNREAD = Said(
    text="",
    vectors=np.zeros((0, 0), np.float32),
    session=None,
    language="none",
    turn_id=None,
    is_corrected=False,
)
"""This stands for the text of a document, or of a turn that is too weak a match to be read."""
