"""The searchable contents of one scope, held in arrays."""

from bisect import insort
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self, TypeVar
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from recall.embedders import Vectors
from recall.ranking.said import Said
from recall.retrieval.backends.base import Placed
from recall.retrieval.chunks import StoredChunk
from recall.retrieval.person import MAX_CHANGES, TERMS_IN_A_CHANGE, change_terms

ENTRY_BYTES, BYTES_FOR_A_CHARACTER = 2_000, 6
"""An entry takes about this much memory once it has been quoted, as measured with tracemalloc."""
BLOCK_VECTORS = 256
"""New vectors are joined to the last block until it has this many, so a new turn never copies the rest."""

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
POSTING = np.dtype([("row", np.int32), ("count", np.int32)])

_Key = TypeVar("_Key")
_Item = TypeVar("_Item", int, tuple[int, int, int])
_Scalar = TypeVar("_Scalar", bound=np.generic)


class Lesson(NamedTuple):
    shifted: Vectors | None
    window: int | None
    cues: Vectors | None
    query_centroid: Vectors | None
    weight: int
    capped_score: float
    week: int
    recalled_at: Sequence[datetime]


class Entry(NamedTuple):
    placed: Placed
    text: str
    vectors: Vectors
    """There is one vector for each window. A passage that the embedder refused has none."""
    lesson: Lesson | None
    chunk: StoredChunk | None
    """This is None if the version's labels are too large to keep."""
    source_id: UUID
    kind: str
    collection: str
    created_at: datetime
    expires_at: datetime | None
    session: UUID | None
    version_length: int
    noticed_in: UUID | None
    is_corrected: bool
    category: str
    is_distilled: bool
    replaces: Sequence[UUID] | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Passages:
    """Some passages as they were read from Postgres. A row is an index into `entries`."""

    entries: Sequence[Entry]
    """They are in the order of their ids, and so of their writing."""
    vectors: Vectors
    postings: NDArray[np.void]
    terms: Mapping[str, tuple[int, int]]
    """This gives where each term's postings start and end."""
    size: int


@dataclass(frozen=True, kw_only=True, eq=False)
class ScopeSnapshot:
    """Threads share a snapshot, so it is never changed in place. A later one only adds rows and ends some."""

    user_id: UUID | None
    language: str
    entries: Sequence[Entry] = ()
    live: Mask = field(default_factory=lambda: np.zeros(0, bool))
    lengths: Rows = field(default_factory=lambda: np.zeros(0, np.intp))
    speakers: NDArray[np.object_] = field(default_factory=lambda: np.zeros(0, object))
    blocks: Sequence[Vectors] = ()
    owners: Rows = field(default_factory=lambda: np.zeros(0, np.intp))
    """For each vector of the blocks, this is the row of its passage."""
    postings: Mapping[str, bytes] = field(default_factory=dict)
    """Each term has its `POSTING`s. They are bytes, because a small array takes four times the room."""
    rows: Mapping[int, int] = field(default_factory=dict)
    """This gives the latest row of each passage, by its id's number, which is quicker to look up."""
    of_source: Mapping[UUID, Sequence[int]] = field(default_factory=dict)
    of_kind: Mapping[str, Sequence[int]] = field(default_factory=dict)
    of_session: Mapping[UUID, Sequence[tuple[int, int, int]]] = field(default_factory=dict)
    """This lists a session's passages in order, each as a position, its id as a number, and a row."""
    taught: Rows = field(default_factory=lambda: np.zeros(0, np.intp))
    centroids: Vectors | None = None
    """These are the query centroids of the rows in `taught`."""
    size: int = ENTRY_BYTES
    _said: dict[int, Said] = field(default_factory=dict)

    def renewed(self, source_ids: Collection[UUID], *, now_holding: Passages) -> Self:
        """Return a snapshot in which these sources' passages are replaced by those in `now_holding`."""
        new, first = now_holding.entries, len(self.entries)
        numbered = list(enumerate(new, start=first))
        live = np.concatenate([self.live, np.ones(len(new), bool)])
        live[self.rows_of_sources({*source_ids, *(entry.source_id for entry in new)})] = False
        postings, added = dict(self.postings), now_holding.postings.copy()
        added["row"] += first
        packed, size = added.tobytes(), POSTING.itemsize
        for term, (start, end) in now_holding.terms.items():
            postings[term] = postings.get(term, b"") + packed[start * size : end * size]
        turns = (
            (it.session, (it.placed.position or 0, it.placed.passage_id.int, row)) for row, it in numbered
        )
        taught = {
            row: it.lesson.query_centroid
            for row, it in numbered
            if it.lesson and it.lesson.query_centroid is not None
        }
        centroids = self.centroids
        if taught:
            centroids = np.vstack([*([] if centroids is None else [centroids]), *taught.values()])
        return replace(
            self,
            entries=[*self.entries, *new],
            live=live,
            lengths=_appended(self.lengths, [entry.placed.length for entry in new]),
            speakers=_appended(self.speakers, [entry.placed.speaker for entry in new]),
            blocks=_with_block(self.blocks, now_holding.vectors),
            owners=_appended(
                self.owners, [row for row, entry in numbered for _ in range(len(entry.vectors))]
            ),
            postings=postings,
            rows={**self.rows, **{entry.placed.passage_id.int: row for row, entry in numbered}},
            of_source=_grouped(self.of_source, ((entry.source_id, row) for row, entry in numbered)),
            of_kind=_grouped(self.of_kind, ((entry.kind, row) for row, entry in numbered)),
            of_session=_grouped(self.of_session, ((session, turn) for session, turn in turns if session)),
            taught=_appended(self.taught, list(taught)),
            centroids=centroids,
            size=self.size + now_holding.size,
            _said=dict(self._said),
        )

    @cached_property
    def may_change(self) -> list[tuple[int, int]]:
        """Return the latest short passages that hold a word of change, each as an id's number and a row."""
        packed = b"".join([self.postings.get(term, b"") for term in change_terms(self.language)])
        holds = np.zeros(len(self.entries), bool)
        holds[np.frombuffer(packed, dtype=POSTING)["row"]] = True
        rows = np.flatnonzero(holds & self.live & (self.lengths <= TERMS_IN_A_CHANGE)).tolist()
        return sorted([(self.entries[row].placed.passage_id.int, row) for row in rows])[-MAX_CHANGES:]

    def rows_of(self, passage_ids: Iterable[UUID]) -> list[int]:
        return [row for each in passage_ids if (row := self.rows.get(each.int)) is not None]

    def rows_of_sources(self, source_ids: Iterable[UUID]) -> list[int]:
        return [row for source_id in source_ids for row in self.of_source.get(source_id, ())]

    def cosines(self, vector: Vectors) -> Vectors:
        """Return the cosine of each passage's best window, or -inf for a passage that has no vector."""
        best = np.full(len(self.entries), -np.inf, dtype=np.float32)
        if self.blocks:
            np.maximum.at(best, self.owners, np.concatenate([dot(block, vector) for block in self.blocks]))
        return best

    def said(self, row: int) -> Said:
        if (said := self._said.get(row)) is None:
            entry = self.entries[row]
            said = self._said[row] = Said(
                text=entry.text,
                vectors=entry.vectors,
                session=entry.session,
                language=self.language,
                turn_id=entry.noticed_in or entry.source_id,
                is_corrected=entry.is_corrected,
            )
        return said


def dot(vectors: Vectors, vector: Vectors) -> Vectors:
    """Multiply without BLAS, which starts threads, and breaks ties by summing equal rows differently."""
    products: Vectors = np.einsum("wd,d->w", vectors, vector)
    return products


def _appended(column: NDArray[_Scalar], values: Sequence[object]) -> NDArray[_Scalar]:
    return np.concatenate([column, np.array(values, dtype=column.dtype)])


def _with_block(blocks: Sequence[Vectors], new: Vectors) -> Sequence[Vectors]:
    if not len(new):
        return blocks
    if blocks and len(blocks[-1]) + len(new) <= BLOCK_VECTORS:
        return [*blocks[:-1], np.concatenate([blocks[-1], new])]
    return [*blocks, new]


def _grouped(
    groups: Mapping[_Key, Sequence[_Item]], new: Iterable[tuple[_Key, _Item]]
) -> dict[_Key, Sequence[_Item]]:
    """Return the groups with the new items in their sorted places. Only the groups that grow are copied."""
    grown: dict[_Key, list[_Item]] = {}
    for key, item in new:
        if (items := grown.get(key)) is None:
            items = grown[key] = list(groups.get(key, ()))
        insort(items, item)
    return {**groups, **grown}
