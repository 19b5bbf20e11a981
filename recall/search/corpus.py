"""The passages that one recall may see, and the ways to search them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol
from uuid import UUID

from recall.search import conversation, measuring, nearest, postings
from recall.search.eligible import Eligible
from recall.search.measuring import Measured
from recall.search.nearest import Probe
from recall.search.postings import Keywords


class Corpus(Protocol):
    """The functions that `Stored` calls define these. `recall.search.copies` gives their answers sooner."""

    def nearest(self, probe: Probe, *, limit: int) -> dict[UUID, float]: ...

    def count_holders(self, terms: Collection[str]) -> dict[str, int]: ...

    def best_worded(self, keywords: Keywords, *, limit: int) -> list[UUID]: ...

    def neighbours(self, passage_ids: Collection[UUID]) -> Mapping[UUID, Sequence[UUID]]: ...

    def measure(
        self,
        passage_ids: Collection[UUID],
        *,
        query: Probe | None,
        in_context: Probe | None,
        keywords: Keywords,
    ) -> list[Measured]: ...


@dataclass(frozen=True)
class Stored:
    """Searched by Postgres."""

    eligible: Eligible

    def nearest(self, probe: Probe, *, limit: int) -> dict[UUID, float]:
        return nearest.nearest(self.eligible, probe, limit=limit)

    def count_holders(self, terms: Collection[str]) -> dict[str, int]:
        return postings.count_holders(self.eligible, terms)

    def best_worded(self, keywords: Keywords, *, limit: int) -> list[UUID]:
        return postings.best_worded(self.eligible, keywords, limit=limit)

    def neighbours(self, passage_ids: Collection[UUID]) -> Mapping[UUID, Sequence[UUID]]:
        return conversation.neighbours(self.eligible, passage_ids)

    def measure(
        self,
        passage_ids: Collection[UUID],
        *,
        query: Probe | None,
        in_context: Probe | None,
        keywords: Keywords,
    ) -> list[Measured]:
        return measuring.measure(
            self.eligible, passage_ids, query=query, query_in_context=in_context, keywords=keywords
        )
