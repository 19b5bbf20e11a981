"""A million chunks out of some tens of thousands of real sentences, which is what there is time to embed.

A chunk is two different sentences of one data set, and no pair occurs twice. Its vector is the sum of
theirs, weighted by length: near to what a model that averages over tokens gives for the joined text. So
words and meaning agree as in real text, and two chunks never share more than one sentence.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.quality import datasets
from recall.embedders import DEFAULT_EMBEDDER, PassageText, Vectors, get_embedder

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
SENTENCE_LENGTHS = range(30, 200)
EMBEDDED_AT_ONCE = 2_000


@dataclass(frozen=True, kw_only=True)
class SearchBackend:
    sentences: list[str]
    sets: NDArray[np.int64]
    """The number of each sentence's data set, in ascending order."""
    vectors: Vectors

    def pairs(self, count: int, *, seed: int = 0) -> NDArray[np.int64]:
        """The sentences of each of `count` chunks."""
        chance = np.random.default_rng(seed)
        first = chance.integers(len(self.sentences), size=2 * count)
        start, end = (np.searchsorted(self.sets, self.sets[first], side) for side in ("left", "right"))
        drawn = np.sort(np.column_stack([first, chance.integers(start, end)]))
        distinct = np.unique(drawn[drawn[:, 0] != drawn[:, 1]], axis=0)
        return chance.permutation(distinct)[:count]

    def texts(self, pairs: NDArray[np.int64]) -> list[str]:
        return [f"{self.sentences[first]} {self.sentences[second]}" for first, second in pairs.tolist()]

    def derived(self, pairs: NDArray[np.int64]) -> Vectors:
        lengths = np.array([[len(self.sentences[each]) for each in pair] for pair in pairs.tolist()])
        sums = np.einsum("cs,csd->cd", lengths.astype(np.float32), self.vectors[pairs])
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), dtype=np.float32)


@dataclass(frozen=True, kw_only=True)
class Bench:
    data: Path
    folder: Path

    def corpus(self) -> SearchBackend:
        numbered, kept_in = sentences_of(self.data), self.folder.parent / "sentences.npy"
        sentences = sorted(numbered, key=numbered.__getitem__)
        if not kept_in.exists():
            np.save(kept_in, _embed(sentences))
        return SearchBackend(
            sentences=sentences, sets=np.sort(list(numbered.values())), vectors=np.load(kept_in)
        )


def sentences_of(data: Path) -> dict[str, int]:
    """Each with the number of its data set."""
    return {
        sentence: number
        for number, texts in enumerate(_texts(data))
        for text in texts
        for sentence in map(str.strip, _SENTENCE_END.split(text))
        if len(sentence) in SENTENCE_LENGTHS
    }


def questions(data: Path, count: int) -> list[str]:
    """As many from each data set. None of them is in the corpus."""
    suites = (datasets.locomo, datasets.chunking, datasets.banking, datasets.mtrag)
    drawn = [random.Random(0).sample(read(data).questions, count // len(suites) + 1) for read in suites]
    return [question.text for turn in zip(*drawn, strict=True) for question in turn][:count]


def _texts(data: Path) -> Iterator[list[str]]:
    yield [turn.text for turn in datasets.locomo(data).turns]
    yield [text for texts in datasets.training_enquiries(data, seed=0).values() for text in texts]
    yield [document.text for document in datasets.mtrag(data).documents]
    yield [document.text for document in datasets.chunking(data).documents]


def _embed(texts: list[str]) -> Vectors:
    embedder, passages = get_embedder(DEFAULT_EMBEDDER), [PassageText(text) for text in texts]
    return np.stack(
        [
            windows[0]
            for start in range(0, len(passages), EMBEDDED_AT_ONCE)
            for windows in embedder.embed_passages(passages[start : start + EMBEDDED_AT_ONCE])
        ]
    )
