"""What has to be known of the eligible passages as a whole."""

from dataclasses import dataclass

from recall.search.eligible import Eligible
from recalld_core.db.sql import Bindings


@dataclass(frozen=True, kw_only=True)
class Census:
    passages: int
    mean_length: float
    speakers: list[str]


def take_census(eligible: Eligible) -> Census:
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT passage.speaker, count(*), sum(passage.length)
        FROM recall_passage passage
        WHERE {eligible.rows("passage", bind, passage_id="id")}
        GROUP BY passage.speaker
    """)
    passages = sum(count for _, count, _ in rows)
    return Census(
        passages=passages,
        mean_length=sum(length for _, _, length in rows) / passages if passages else 0.0,
        speakers=[speaker for speaker, _, _ in rows if speaker],
    )
