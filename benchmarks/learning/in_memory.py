"""The service's own rules of inference, credit and shift, around a search in numpy.

It is some fifty times quicker than the service, for choosing constants. It leaves out what the simulation
barely touches: the self-check, the caps on one user, identifiers, and the fading of usage.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from uuid import UUID

import numpy as np

from benchmarks.learning.simulation import Found
from benchmarks.quality.suites import Suite
from feedback.rules.credit import FailedTry, Heard, Returned, shares_of, went_well
from feedback.rules.inference import SessionEvent, infer
from feedback.rules.tally import CreditRecord, Tally, as_query_sum, shift
from recall.embedders import DEFAULT_EMBEDDER, PassageText, Vectors, get_embedder
from recall.keywords import terms
from recall.ranking import bm25, learning
from tenants.policy import Policy

POLICY = Policy()
START = datetime(2026, 1, 5, tzinfo=UTC)


def embed_all(texts: Iterable[str]) -> dict[str, Vectors]:
    distinct = sorted(set(texts))
    embedded = get_embedder(DEFAULT_EMBEDDER).embed_passages([PassageText(text) for text in distinct])
    return {text: windows[0] for text, windows in zip(distinct, embedded, strict=True)}


@dataclass(frozen=True)
class _Recall:
    id: UUID
    event: SessionEvent
    hits: list[Returned]
    signals: list[Heard] = field(default_factory=list)


class InMemory:
    """A passage's id and its chunk's are its place in the suite."""

    def __init__(self, suite: Suite, vectors: Mapping[str, Vectors]) -> None:
        self.documents, self.vectors, self.embedder = suite.documents, vectors, get_embedder(DEFAULT_EMBEDDER)
        self.own = np.array([vectors[document.text] for document in self.documents])
        self.shifted, self.centroids, self.usage = (
            self.own.copy(),
            np.zeros_like(self.own),
            np.ones(len(self.own)),
        )
        self.cues: dict[int, Vectors] = {}
        self.tallies = [Tally(week=0) for _ in self.documents]
        self.recalls: dict[str, _Recall] = {}
        self.sessions: dict[str, list[_Recall]] = defaultdict(list)

        counts = [terms(document.text, language=POLICY.language) for document in self.documents]
        mean_length = np.mean([each.total() for each in counts])
        self.postings: dict[str, dict[int, float]] = defaultdict(dict)
        for place, each in enumerate(counts):
            length = 1 - bm25.LENGTH_WEIGHT + bm25.LENGTH_WEIGHT * each.total() / mean_length
            for term, count in each.items():
                self.postings[term][place] = count / (count + length)

    def recall(self, query: str, *, user: str | None) -> Found:
        meaning = self._meaning(self.vectors[query])
        scores = (meaning + (1 - meaning) * self._keywords(query)) * self.usage
        best = np.argsort(-scores)[: POLICY.top_k].tolist() if meaning.max() >= self.embedder.floor else []
        recall_id = UUID(int=len(self.recalls))
        if user:
            at = START + timedelta(seconds=recall_id.int)
            event = SessionEvent(
                at=at, user_id=None, text=query, vector=self.vectors[query], recall_id=recall_id
            )
            hits = [Returned(UUID(int=place), UUID(int=place), scores[place]) for place in best]
            self.recalls[str(recall_id)] = _Recall(recall_id, event, hits)
            self.sessions[user].append(self.recalls[str(recall_id)])
        return Found(str(recall_id), {str(UUID(int=place)): self.documents[place].id for place in best})

    def _meaning(self, query: Vectors) -> Vectors:
        meaning, shifted, centroids = self.own @ query, self.shifted @ query, self.centroids @ query
        drawn = self.cues.keys() & np.argsort(-centroids)[: learning.DRAWN_IN].tolist()
        taught = {
            place: learning.Taught(
                shifted=cosine,
                query_centroid=query_centroid,
                cues=(self.cues[place] @ query).tolist() if place in drawn else (),
                weight=tally.weight,
            )
            for place, (cosine, query_centroid, tally) in enumerate(
                zip(shifted.tolist(), centroids.tolist(), self.tallies, strict=True)
            )
        }
        learned = learning.learned_cosines(taught)
        meaning[list(learned)] = list(learned.values())
        return np.asarray(meaning.clip(0, 1))

    def _keywords(self, query: str) -> Vectors:
        asked = terms(query, language=POLICY.language)
        frequencies = {term: len(self.postings[term]) for term in asked if term in self.postings}
        keywords = np.zeros(len(self.own), dtype=np.float32)
        for each in bm25.weigh(asked, frequencies=frequencies, passages=len(self.own)).terms:
            held = self.postings[each.term]
            keywords[list(held)] += each.weight * np.array(list(held.values()))
        return keywords

    def thank(self, recall_id: str, *, chunk_id: str | None) -> None:
        recall = self.recalls[recall_id]
        chunk_ids = [UUID(chunk_id)] if chunk_id else [hit.chunk_id for hit in recall.hits]
        recall.signals.append(Heard("helpful", False, bool(chunk_id), chunk_ids, 1.0))

    def score(self) -> str | None:
        within = timedelta(seconds=POLICY.rephrase_seconds)
        for first, *rest in self.sessions.values():
            events = [recall.event for recall in (first, *rest)]
            for each in infer(events, rephrase_within=within, alike=self.embedder.knee):
                first.signals.append(Heard(each.kind, True, False, [hit.chunk_id for hit in first.hits], 1.0))
            self._credit(first, failed=None)
            rephrased = any(signal.kind == "rephrase" for signal in first.signals)
            for second in rest:
                self._credit(second, failed=first if rephrased and went_well(second.signals) else None)
        self.sessions.clear()
        for place, tally in enumerate(self.tallies):
            self._shape(place, tally)
        return None

    def _credit(self, recall: _Recall, *, failed: _Recall | None) -> None:
        tried = None
        if failed:
            cosines = self.own @ self.vectors[failed.event.text]
            tried = FailedTry(
                shown={hit.passage_id for hit in failed.hits},
                cosines={hit.passage_id: cosines[hit.passage_id.int] for hit in recall.hits},
            )
        record = CreditRecord(
            recall_id=recall.id,
            since=0,
            until=1,
            at=recall.event.at,
            teacher_id=None,
            live=False,
            failed_id=failed.id if failed else None,
            shares=shares_of(recall.hits, recall.signals, failed=tried),
        )
        query_sum = as_query_sum([self._query(str(recall_id)) for recall_id in record.queries])
        for share in record.shares:
            worth = share.mark * (POLICY.usage_gain if share.mark > 0 else POLICY.usage_loss)
            self.tallies[share.passage_id.int].add(record, share, worth=worth, query_sum=query_sum, sign=1)

    def _shape(self, place: int, tally: Tally) -> None:
        self.usage[place] = learning.multiplier(
            tally.capped_score, boost=POLICY.usage_boost, sink=POLICY.usage_sink
        )
        if moved := shift(self.own[place : place + 1], tally):
            self.shifted[place], self.centroids[place] = (
                moved.vector,
                0 if moved.query_centroid is None else moved.query_centroid,
            )
        if tally.cued_by:
            self.cues[place] = np.array([self._query(cue.query) for cue in tally.latest_cues()])

    def _query(self, recall_id: str) -> Vectors:
        return self.vectors[self.recalls[recall_id].event.text]
