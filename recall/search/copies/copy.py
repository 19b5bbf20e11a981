"""One scope's passages, laid out for searching."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from recall.embedders import Vectors

ENTRY_BYTES = 900
"""What an entry and its places in the look-ups take, measured with tracemalloc."""

Rows = NDArray[np.intp]
Keys = NDArray[np.bytes_]


class Entry(NamedTuple):
    passage_id: UUID
    source_id: UUID
    chunk_id: UUID
    occurred_at: datetime
    expires_at: datetime | None
    likeness: str | None
    speaker: str
    role: str
    length: int
    stated: float | None
    session: UUID | None
    position: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Copy:
    """Threads share it, so a change makes a new one. A row is a place in `entries`."""

    entries: Sequence[Entry]
    keys: Keys
    """Each entry's `passage_id`."""
    sources: Keys
    vectors: Vectors
    """One for each window. A passage that the embedder refused has none."""
    owners: Rows
    """The row of each window's passage."""

    @property
    def size(self) -> int:
        return self.vectors.nbytes + ENTRY_BYTES * (len(self.entries) + 1)

    def renewed(self, source_ids: Collection[UUID], *, now_holding: "Copy") -> "Copy":
        """With these sources' passages replaced by those that they hold now."""
        kept = ~self.of_sources(source_ids)
        entries = [self.entries[row] for row in np.flatnonzero(kept).tolist()]
        windows, new_rows = kept[self.owners], np.cumsum(kept) - 1
        vectors = [each for each in (self.vectors[windows], now_holding.vectors) if len(each)]
        return Copy(
            entries=[*entries, *now_holding.entries],
            keys=np.concatenate([self.keys[kept], now_holding.keys]),
            sources=np.concatenate([self.sources[kept], now_holding.sources]),
            vectors=np.concatenate(vectors) if vectors else now_holding.vectors,
            owners=np.concatenate([new_rows[self.owners[windows]], now_holding.owners + len(entries)]),
        )

    def of_sources(self, source_ids: Collection[UUID]) -> NDArray[np.bool_]:
        return np.isin(self.sources, keys_of(source_ids))

    def cosines(self, vector: Vectors) -> Vectors:
        """Of each passage's best window, or -inf."""
        best = np.full(len(self.entries), -np.inf, dtype=np.float32)
        if len(self.vectors):
            # Not `@`: BLAS starts threads, and sums equal rows in different orders, which would break ties.
            np.maximum.at(best, self.owners, np.einsum("wd,d->w", self.vectors, vector))
        return best

    def rows_of(self, keys: Keys) -> tuple[Rows, NDArray[np.bool_]]:
        """The rows of those that are here, and which those are."""
        in_order, rows = self._by_key
        places = np.searchsorted(in_order, keys).clip(max=len(in_order) - 1)
        here = in_order[places] == keys
        return rows[places[here]], here

    @cached_property
    def sessions(self) -> dict[UUID, list[tuple[int, bytes, int]]]:
        """Each one's passages in order, as position, key and row."""
        sessions = defaultdict(list)
        for row, (entry, key) in enumerate(zip(self.entries, self.keys.tolist(), strict=True)):
            if entry.session:
                sessions[entry.session].append((entry.position, key, row))
        return {session: sorted(turns) for session, turns in sessions.items()}

    @cached_property
    def speakers(self) -> Counter[str]:
        return Counter([entry.speaker for entry in self.entries])

    @cached_property
    def length(self) -> int:
        return sum([entry.length for entry in self.entries])

    @cached_property
    def _by_key(self) -> tuple[Keys, Rows]:
        rows = np.argsort(self.keys, kind="stable")
        return self.keys[rows], rows


def keys_of(ids: Collection[UUID]) -> Keys:
    return np.frombuffer(b"".join([each.bytes for each in ids]), dtype="S16")
