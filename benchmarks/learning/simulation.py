"""Eight weeks of a bank's customers, through the running service.

Memory holds three of Banking77's training enquiries for each intent. Each week, 1,000 other training
enquiries are made, each by a new user. One who is shown the right intent among the five results says
`helpful`. Any other says nothing and asks once more in other words, which the service must notice itself.
"""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.quality.asking import store
from benchmarks.quality.datasets import STORED_PER_INTENT, banking, training_enquiries
from benchmarks.service import Client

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


def run_scoring(client: Client) -> dict[str, Any]:
    """Gives the run."""
    job = client.post("/v1/jobs", {"kind": "scoring"})
    while job["status"] != "done":
        if job["status"] == "failed":
            raise RuntimeError(f"Scoring failed: {job['error']}")
        time.sleep(0.25)
        job = client.get(f"/v1/jobs/{job['id']}")
    return dict(client.get(f"/v1/runs/{job['id']}"))


class Simulation:
    def __init__(self, client: Client, variant: Variant, *, data: Path, seed: int = 0) -> None:
        self.client, self.variant, self.chance = client, variant, random.Random(seed)
        suite = banking(data, seed=seed)
        store(client, suite)
        training = training_enquiries(data, seed=seed)
        self.silent = set(self.chance.sample(sorted(training), variant.silent_intents))
        self.wordings = {intent: texts[STORED_PER_INTENT:] for intent, texts in training.items()}
        self.enquiries = [Enquiry(text, intent) for intent, texts in self.wordings.items() for text in texts]
        self.chance.shuffle(self.enquiries)
        tests = [Enquiry(question.text, question.user or "") for question in suite.questions]
        self.tests = [test for test in tests if test.intent in self.silent or not self.silent]

    def week(self, number: int) -> list[Enquiry]:
        made = self.enquiries[(number - 1) * ENQUIRIES_A_WEEK : number * ENQUIRIES_A_WEEK]
        return [enquiry for enquiry in made if enquiry.intent not in self.silent]

    def visit(self, enquiry: Enquiry, *, user: str) -> None:
        if not self._satisfies(enquiry, user=user):
            others = [text for text in self.wordings[enquiry.intent] if text != enquiry.text]
            self._satisfies(Enquiry(self.chance.choice(others), enquiry.intent), user=user)

    def _satisfies(self, enquiry: Enquiry, *, user: str) -> bool:
        answer = self.client.post("/v1/recall", {"query": enquiry.text, "user_id": user, "session_id": "s"})
        right = [result for result in answer["results"] if _intent_of(result) == enquiry.intent]
        if bool(right) == (self.chance.random() < self.variant.flipped):
            return False
        feedback = {"recall_id": answer["recall_id"], "signal": "helpful"}
        if self.chance.random() < self.variant.named and answer["results"]:
            feedback["chunk_ids"] = [
                (right[0] if right else self.chance.choice(answer["results"]))["chunk_id"]
            ]
        self.client.post("/v1/feedback", feedback)
        return True

    def tests_of(self, week: int) -> Sequence[Enquiry]:
        if week in (0, WEEKS):
            return self.tests
        return self.tests[::SAMPLE_STRIDE] if week in SAMPLED_WEEKS and not self.silent else ()

    def place(self, test: Enquiry) -> int:
        """Of the first result with the right intent, from 1. 0 if there is none."""
        results = self.client.post("/v1/recall", {"query": test.text, "learn": False})["results"]
        return next((n for n, result in enumerate(results, 1) if _intent_of(result) == test.intent), 0)


def _intent_of(result: dict[str, Any]) -> str:
    return str(result["external_id"]).rpartition("/")[0]
