"""A large scope as one recall sees it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from uuid import UUID

from recall.search.census import Census
from recall.search.eligible import Eligible
from recall.search.large.labelled import Labelled, narrowest
from recalld_core.db.sql import Bindings


@dataclass(frozen=True, kw_only=True)
class LargeScope:
    id: UUID
    eligible: Eligible
    """Within this scope alone."""
    embedder: str
    dimensions: int
    vectors: int
    passages: int
    length: int
    likeness: float
    speakers: list[str]
    vectors_indexed: bool
    gists_indexed: bool
    labelled: Labelled | None
    """None without a filter, and with one that keeps too much or has no labels."""

    @property
    def share(self) -> float:
        """About how much of it is searched."""
        return self.labelled.size / self.vectors if self.labelled else 1.0

    @property
    def census(self) -> Census:
        return Census(
            passages=math.ceil(self.passages * self.share),
            mean_length=self.length / self.passages,
            speakers=self.speakers,
        )

    @property
    def admits_all(self) -> bool:
        """Whether every live passage is eligible."""
        eligible = self.eligible
        hides = eligible.hidden_sources and self.id in eligible.own_scope_ids
        return not (eligible.is_narrowed or eligible.some_expired or hides)

    def admits(self, passage_id: str, bind: Bindings) -> str:
        """SQL for whether one live passage is eligible."""
        return "true" if self.admits_all else self.eligible.admits(passage_id, bind)


def large_scopes(eligible: Eligible, scope_ids: Collection[UUID], *, embedder_id: str) -> list[LargeScope]:
    """Just after a change of embedder, the counts still serve but the sketches and indexes do not."""
    if not scope_ids:
        return []
    bind = Bindings()
    current = f"embedder = {bind(embedder_id)}"
    rows = bind.fetch(f"""
        SELECT scope_id, dimensions, vectors, passages, length, likeness,
            ARRAY(
                SELECT speaker FROM recall_passage WHERE tenant_id = %(tenant)s AND id = ANY(survey.spoken)
            ),
            vectors_indexed AND {current},
            gists_indexed AND {current},
            CASE WHEN labelled AND {current} THEN labelled_until END
        FROM recall_survey survey
        WHERE tenant_id = %(tenant)s AND scope_id = ANY({bind.ids(scope_ids)})
    """)
    found = []
    for scope_id, dimensions, vectors, passages, length, likeness, speakers, *indexed, labelled_until in rows:
        within = replace(eligible, scope_ids=[scope_id])
        found.append(
            LargeScope(
                id=scope_id,
                eligible=within,
                embedder=embedder_id,
                dimensions=dimensions,
                vectors=vectors,
                passages=passages,
                length=length,
                likeness=likeness,
                speakers=speakers,
                vectors_indexed=indexed[0],
                gists_indexed=indexed[1],
                labelled=labelled_until and narrowest(within, labelled_until, vectors=vectors),
            )
        )
    return found
