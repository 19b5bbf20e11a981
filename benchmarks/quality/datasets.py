"""The public data sets, each read from its published files into a suite."""

import csv
import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.quality.suites import Document, Question, Suite, Turn, any_of, share_of, share_of_words

STORED_PER_INTENT = 3
OWN_TURNS = 10
TUNING_CONVERSATIONS = 5


def locomo(data: Path) -> Suite:
    """Share of a question's evidence turns in the best 10. Category 5 has no answer, and is left out."""
    turns: list[Turn] = []
    questions = []
    for number, sample in enumerate(json.loads((data / "locomo/locomo10.json").read_bytes())):
        user = f"conversation-{number}"
        own = list(_locomo_turns(sample["conversation"], user=user))
        turns += own
        for index, qa in enumerate(sample["qa"]):
            named = {f"{user}/{name}" for name in re.split(r"[;,\s]+", " ".join(qa["evidence"]))}
            evidence = named & {turn.id for turn in own}
            if evidence and qa["category"] != 5:
                questions.append(
                    Question(
                        id=f"{user}/{index}",
                        text=qa["question"],
                        user=user,
                        measure=share_of(evidence),
                        tuning=number < TUNING_CONVERSATIONS,
                    )
                )
    return Suite(top_k=10, turns=turns, questions=questions)


def _locomo_turns(conversation: dict[str, Any], *, user: str) -> Iterator[Turn]:
    sessions = [key for key in conversation if re.fullmatch(r"session_\d+", key)]
    for session in sorted(sessions, key=lambda key: int(key.removeprefix("session_"))):
        held = datetime.strptime(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").replace(
            tzinfo=UTC
        )
        for turn in conversation[session]:
            caption = f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            yield Turn(
                id=f"{user}/{turn['dia_id']}",
                text=turn["text"] + caption,
                user=user,
                session=session,
                speaker=turn["speaker"],
                occurred_at=held,
            )


def chunking(data: Path) -> Suite:
    """Share of the labelled excerpts' words in the best 5, with the five corpora in one memory."""
    rows = _rows(data / "chunking/questions_df.csv")
    corpora = {
        name: Document(id=name, text=(data / f"chunking/{name}.md").read_text(encoding="utf-8"))
        for name in sorted({row["corpus_id"] for row in rows})
    }
    questions = []
    for index, row in enumerate(rows):
        excerpts = [(cited["start_index"], cited["end_index"]) for cited in json.loads(row["references"])]
        measure = share_of_words(corpora[row["corpus_id"]], excerpts)
        questions.append(
            Question(id=str(index), text=row["question"], measure=measure, tuning=index % 2 == 0)
        )
    return Suite(top_k=5, documents=list(corpora.values()), questions=questions)


def chunking_as_answers(data: Path) -> Suite:
    """The `chunking` measure, when an assistant has said each corpus as one long answer."""
    suite = chunking(data)
    turns = [
        Turn(id=it.id, text=it.text, user="ana", session=it.id, role="assistant") for it in suite.documents
    ]
    return Suite(top_k=5, turns=turns, questions=[replace(each, user="ana") for each in suite.questions])


def banking(data: Path, *, seed: int = 0) -> Suite:
    """Right intent first, with three training enquiries stored for each intent."""
    stored = {
        intent: [Document(id=f"{intent}/{n}", text=text) for n, text in enumerate(texts[:STORED_PER_INTENT])]
        for intent, texts in training_enquiries(data, seed=seed).items()
    }
    questions = [
        Question(
            id=str(index),
            text=row["text"],
            user=row["category"],
            measure=any_of({document.id for document in stored[row["category"]]}),
            tuning=index % 2 == 0,
        )
        for index, row in enumerate(_rows(data / "banking77/test.csv"))
    ]
    return Suite(
        top_k=1, documents=[each for group in stored.values() for each in group], questions=questions
    )


def banking_beside_turns(data: Path, *, seed: int = 0) -> Suite:
    """Right intent in the best 5, when the user has made ten enquiries of that intent before."""
    turns = [
        Turn(id=f"{intent}/turn-{n}", text=text, user=intent, session="earlier")
        for intent, texts in training_enquiries(data, seed=seed).items()
        for n, text in enumerate(texts[STORED_PER_INTENT : STORED_PER_INTENT + OWN_TURNS])
    ]
    return replace(banking(data, seed=seed), top_k=5, turns=turns)


def training_enquiries(data: Path, *, seed: int) -> dict[str, list[str]]:
    enquiries = defaultdict(list)
    for row in _rows(data / "banking77/train.csv"):
        enquiries[row["category"]].append(row["text"])
    order = random.Random(seed)
    return {intent: order.sample(texts, len(texts)) for intent, texts in enquiries.items()}


def mtrag(data: Path) -> Suite:
    """Share of the labelled passages in the best 5, for a question asked at the end of its conversation."""
    tasks = [json.loads(line) for line in (data / "mtrag/reference.jsonl").read_bytes().splitlines()]
    passages = {context["document_id"]: context["text"] for task in tasks for context in task["contexts"]}
    turns: list[Turn] = []
    questions = []
    answerable = [task for task in tasks if task["answerability"][0] in ("ANSWERABLE", "PARTIAL")]
    for index, task in enumerate(answerable):
        *earlier, asked = task["input"]
        user = f"task-{index}"
        turns += [
            Turn(
                id=f"{user}/{n}",
                text=message["text"],
                user=user,
                session="chat",
                role="user" if message["speaker"] == "user" else "assistant",
            )
            for n, message in enumerate(earlier)
        ]
        questions.append(
            Question(
                id=task["task_id"],
                text=asked["text"],
                user=user,
                session="chat",
                measure=share_of({context["document_id"] for context in task["contexts"]}),
                tuning=index % 2 == 0,
            )
        )
    documents = [Document(id=name, text=text) for name, text in passages.items()]
    return Suite(top_k=5, documents=documents, turns=turns, questions=questions, kind="document")


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


DATASETS: dict[str, Callable[[Path], Suite]] = {
    "locomo": locomo,
    "chunking": chunking,
    "chunking-as-answers": chunking_as_answers,
    "banking": banking,
    "banking-beside-turns": banking_beside_turns,
    "mtrag": mtrag,
}
