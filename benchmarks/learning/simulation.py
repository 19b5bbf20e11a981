"""Eight weeks of a bank's customers.

Memory holds three of Banking77's training enquiries for each intent. Each week, 1,000 other training
enquiries are made, each by a new user. One who is shown the right intent among the five results says
`helpful`. Any other says nothing and asks once more in other words, which the service must notice itself.
"""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from benchmarks.quality.datasets import STORED_PER_INTENT, banking, training_enquiries

WEEKS, ENQUIRIES_A_WEEK = 8, 1_000
SAMPLED_WEEKS = (1, 2, 4, 6)
SAMPLE_STRIDE = 8
"""Between the first week and the last, every eighth test enquiry is asked: five of each intent."""


@dataclass(frozen=True, kw_only=True)
class Variant:
    title: str
    named: float = 0.2
    """The share of positive signals that name the chunk."""
    flipped: float = 0.1
    """The share of answers that are taken for the opposite of what they were."""
    silent_intents: int = 0
    """Nobody asks about this many intents, and they alone are tested."""


VARIANTS = {
    "named": Variant(title="A fifth name the chunk"),
    "unnamed": Variant(title="None names the chunk", named=0),
    "noisy": Variant(title="A fifth name it, 30% flipped", flipped=0.3),
    "silent": Variant(title="15 intents with no feedback", silent_intents=15),
}


class Enquiry(NamedTuple):
    text: str
    intent: str


class Found(NamedTuple):
    recall_id: str
    sources: dict[str, str]
    """Each result's `external_id` by its chunk, best first."""

    def right_for(self, enquiry: Enquiry) -> list[str]:
        return [
            chunk for chunk, source in self.sources.items() if source.rpartition("/")[0] == enquiry.intent
        ]


class Memory(Protocol):
    def recall(self, query: str, *, user: str | None) -> Found:
        """With no user it is a test, and teaches nothing."""

    def thank(self, recall_id: str, *, chunk_id: str | None) -> None: ...

    def score(self) -> str | None:
        """Gives the run's refusal, if it has one."""


class Simulation:
    def __init__(self, memory: Memory, variant: Variant, *, data: Path, seed: int) -> None:
        self.memory, self.variant, self.chance = memory, variant, random.Random(seed)
        training = training_enquiries(data, seed=seed)
        self.silent = set(self.chance.sample(sorted(training), variant.silent_intents))
        self.wordings = {intent: texts[STORED_PER_INTENT:] for intent, texts in training.items()}
        self.enquiries = [Enquiry(text, intent) for intent, texts in self.wordings.items() for text in texts]
        self.chance.shuffle(self.enquiries)
        tests = [Enquiry(question.text, question.user or "") for question in banking(data).questions]
        self.tests = [test for test in tests if test.intent in self.silent or not self.silent]

    def live(self, week: int) -> str | None:
        """A week of enquiries, and its run. Gives the run's refusal, if it has one."""
        made = self.enquiries[(week - 1) * ENQUIRIES_A_WEEK : week * ENQUIRIES_A_WEEK]
        for number, enquiry in enumerate(made):
            user = f"{week}-{number}"
            if enquiry.intent not in self.silent and not self._satisfies(enquiry, user=user):
                others = [text for text in self.wordings[enquiry.intent] if text != enquiry.text]
                self._satisfies(Enquiry(self.chance.choice(others), enquiry.intent), user=user)
        return self.memory.score()

    def _satisfies(self, enquiry: Enquiry, *, user: str) -> bool:
        found = self.memory.recall(enquiry.text, user=user)
        right = found.right_for(enquiry)
        if bool(right) == (self.chance.random() < self.variant.flipped):
            return False
        named = None
        if self.chance.random() < self.variant.named and found.sources:
            named = right[0] if right else self.chance.choice(list(found.sources))
        self.memory.thank(found.recall_id, chunk_id=named)
        return True

    def places(self, week: int) -> list[int]:
        """For each of that week's tests, the place of the first right result, from 1. 0 if there is none."""
        if week in (0, WEEKS):
            return [self._place(test) for test in self.tests]
        sampled = week in SAMPLED_WEEKS and not self.silent
        return [self._place(test) for test in self.tests[::SAMPLE_STRIDE]] if sampled else []

    def _place(self, test: Enquiry) -> int:
        found = self.memory.recall(test.text, user=None)
        right = found.right_for(test)
        return list(found.sources).index(right[0]) + 1 if right else 0
