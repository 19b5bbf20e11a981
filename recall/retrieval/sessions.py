"""Find the turns around a match, and the turns before the query, in their sessions."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

import numpy as np

from recall.models.sources import CONVERSATIONAL_KINDS, PAIR
from recall.ranking.query import WEIGHTS, Said
from recall.retrieval.conditions import SearchConditions
from recalld_core.db.sql import Bindings

REACH = 2
"""This many turns on each side of a match are its neighbours. The value was chosen on LoCoMo."""


@dataclass(frozen=True, kw_only=True)
class Earlier:
    said: list[Said]
    """The latest turn comes first."""
    passage_ids: frozenset[UUID]


def neighbours(conditions: SearchConditions, passage_ids: Collection[UUID]) -> dict[UUID, list[UUID]]:
    """Map each passage that is near one of `passage_ids` in a session to the passages that it is near.

    Documents have no neighbours. Distance is counted in visible passages, so a hidden note or a tool's output
    does not separate two turns.
    """
    if conditions.request.kind and conditions.request.kind not in CONVERSATIONAL_KINDS:
        return {}
    bind = Bindings()

    def side(comparison: str, direction: str) -> str:
        # OFFSET 0 keeps the planner from reading the whole scope once for each match.
        return f"""(
            SELECT said.id
            FROM recall_source turn, LATERAL (
                SELECT passage.id
                FROM recall_passage passage
                WHERE passage.tenant_id = %(tenant)s AND passage.source_id = turn.id
                    AND {conditions.admits("passage.id", bind)}
                OFFSET 0
            ) said
            WHERE turn.tenant_id = %(tenant)s AND turn.session_id = own.session_id
                AND turn.position {comparison} own.position
            ORDER BY turn.position {direction}, said.id {direction}
            LIMIT {REACH}
        )"""

    rows = bind.fetch(f"""
        SELECT near.id, found.id
        FROM recall_passage found
        JOIN recall_source own ON own.tenant_id = %(tenant)s AND own.id = found.source_id
        CROSS JOIN LATERAL ({side("<", "DESC")} UNION ALL {side(">", "ASC")}) near
        WHERE found.tenant_id = %(tenant)s AND found.id = ANY({bind.ids(passage_ids)})
            AND own.session_id IS NOT NULL
    """)
    beside = defaultdict(list)
    for near_id, found_id in rows:
        beside[near_id].append(found_id)
    return dict(beside)


def earlier_turns(conditions: SearchConditions, *, embedder_id: str) -> Earlier:
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT turn.role, turn.passage_ids, said.mean::real[]
        FROM (
            SELECT version.role, source.created_at, source.position,
                array_agg(chunk.passage_id) AS passage_ids
            {conditions.conversation().chunks(bind)}
                AND source.session_id = ANY({bind.ids(conditions.session_ids)})
            GROUP BY source.id, source.created_at, source.position, version.role
            ORDER BY source.created_at DESC, source.position DESC
            LIMIT {len(WEIGHTS)}
        ) turn, LATERAL (
            SELECT avg(vector.embedding) AS mean
            FROM recall_vector vector
            WHERE vector.tenant_id = %(tenant)s AND vector.passage_id = ANY(turn.passage_ids)
                AND vector.embedder = {bind(embedder_id)}
        ) said
        WHERE said.mean IS NOT NULL
        ORDER BY turn.created_at DESC, turn.position DESC
    """)
    return Earlier(
        said=[
            Said(vector=np.array(mean, dtype=np.float32), messages=2 if role == PAIR else 1)
            for role, _, mean in rows
        ],
        passage_ids=frozenset(passage_id for _, passage_ids, _ in rows for passage_id in passage_ids),
    )
