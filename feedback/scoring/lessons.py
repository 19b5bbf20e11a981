"""Read and write lessons, which hold what each passage has learned. Callers hold the erasure lock."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from django.db import connection
from django.db.models import QuerySet

from feedback.models import Credit
from feedback.rules.credit import Share
from feedback.rules.tally import (
    UNKNOWN_ASKER,
    CreditRecord,
    CuedBy,
    QuerySum,
    Recalled,
    Tally,
    as_query_sum,
    shift,
)
from feedback.scoring.past_queries import passage_windows, query_vectors
from recall.embedders import Vectors
from recall.models import STILL, Lesson, Passage, Run, Scope
from recall.ranking.learning import faded, week_of
from recalld_core.db.isolation import current_tenant
from recalld_core.db.sql import array, insert_rows
from tenants.policy import Policy

COLUMNS = (
    *("receipt_id", "since", "until", "at", "teacher_id", "live", "failed_id"),
    *("passage_ids", "marks", "votes", "weights", "cues"),
)

SPARE_RECALL_TIMES = 3
"""A lesson keeps this many more recall times than ranking needs, because an erasure may remove some."""

_PLAIN = ("count", "bad_count", "week", "score", "capped_score", "weight")
_TALLIED = (*_PLAIN, "recalled_at", "recalled_by", "query_sum", "cued_by", "embedder")
_SHAPED = ("shifted", '"window"', "query_centroid", "cues")

QuerySums = Mapping[tuple[UUID, int], QuerySum | None]
"""This maps a credit's recall and first run to the sum of the credit's query vectors."""


def credit_records(credits: QuerySet[Credit]) -> list[CreditRecord]:
    return [
        CreditRecord(
            recall_id=recall_id,
            since=since,
            until=until,
            at=at,
            teacher_id=teacher_id,
            live=live,
            failed_id=failed_id,
            shares=[
                Share(passage_id=passage_id, mark=mark, vote=vote, weight=weight, cues=cues)
                for passage_id, mark, vote, weight, cues in zip(*arrays, strict=True)
            ],
        )
        for recall_id, since, until, at, teacher_id, live, failed_id, *arrays in credits.values_list(*COLUMNS)
    ]


class Key(NamedTuple):
    passage_id: UUID
    since: int


def read(lessons: QuerySet[Lesson]) -> dict[Key, Tally]:
    return {
        Key(passage_id, since): Tally(
            **dict(zip(_PLAIN, plain, strict=True)),
            recalled=list(map(Recalled, times, askers or repeat(UNKNOWN_ASKER))),
            query_sum=np.frombuffer(query_sum, dtype="<i8") if query_sum else None,
            cued_by=[CuedBy(*cue) for cue in cued_by],
        )
        for passage_id, since, times, askers, query_sum, cued_by, *plain in lessons.values_list(
            *Key._fields, "recalled_at", "recalled_by", "query_sum", "cued_by", *_PLAIN
        )
    }


def passages_of(credit_records: Iterable[CreditRecord]) -> set[UUID]:
    return {share.passage_id for record in credit_records for share in record.shares}


def query_sums_of(credit_records: Sequence[CreditRecord], embedder_id: str) -> QuerySums:
    queries = {(record.recall_id, record.since): record.queries for record in credit_records}
    vectors = query_vectors({key for keys in queries.values() for key in keys}, embedder_id)
    return {
        credit: as_query_sum([vectors[key] for key in keys if key in vectors])
        for credit, keys in queries.items()
    }


def apply(
    credit_records: Sequence[CreditRecord],
    tallies: Mapping[Key, Tally],
    *,
    query_sums: QuerySums,
    sign: int,
    policy: Policy,
    just_their_runs: bool = False,
) -> None:
    """Add the credits to their passages' tallies, or take them back if `sign` is -1."""
    of_passage = defaultdict(list)
    for key, tally in tallies.items():
        of_passage[key.passage_id].append((key.since, tally))
    worths = {1: policy.usage_gain, 0: 0.0, -1: -policy.usage_loss}
    for record in credit_records:
        week, query_sum = week_of(record.at), query_sums.get((record.recall_id, record.since))
        for share in record.shares:
            for since, tally in of_passage[share.passage_id]:
                if just_their_runs and not record.since <= since < record.until:
                    continue
                worth = faded(
                    worths[share.mark], weeks=tally.week - week, half_life_days=policy.usage_half_life_days
                )
                tally.add(record, share, worth=worth, query_sum=query_sum, sign=sign)


def teach(run: Run, credit_records: Sequence[CreditRecord], *, sign: int, policy: Policy) -> None:
    """Add the credits to this run's lessons, or take them back if `sign` is -1."""
    query_sums = query_sums_of(credit_records, run.embedder)
    with revising(run, passages_of(credit_records), policy=policy) as tallies:
        apply(credit_records, tallies, query_sums=query_sums, sign=sign, policy=policy)


@contextmanager
def revising(run: Run, passage_ids: Collection[UUID], *, policy: Policy) -> Iterator[dict[Key, Tally]]:
    """Yield the passages' latest tallies to be changed, and then store them as lessons of this run."""
    week = week_of(run.cutoff)
    scopes = dict(Passage.objects.filter(id__in=passage_ids).values_list("id", "scope_id"))
    shared = set(shared_scopes().filter(id__in=set(scopes.values())).values_list("id", flat=True))
    latest = Lesson.objects.filter(passage_id__in=list(scopes), until=STILL)
    tallies = {Key(passage_id, run.number): Tally(week=week) for passage_id in scopes}
    for key, tally in read(latest).items():
        share_left = faded(1, weeks=week - tally.week, half_life_days=policy.usage_half_life_days)
        tally.score, tally.capped_score, tally.week = (
            tally.score * share_left,
            tally.capped_score * share_left,
            week,
        )
        tallies[Key(key.passage_id, run.number)] = tally
    yield tallies
    for key, tally in tallies.items():
        if scopes[key.passage_id] in shared:
            tally.count_each_asker_once()
    latest.filter(since=run.number).delete()
    latest.update(until=run.number)
    insert_rows(
        Lesson,
        (*Key._fields, "until", "scope_id", *_TALLIED),
        (
            (*key, STILL, scopes[key.passage_id], *_stored(tally, embedder_id=run.embedder, policy=policy))
            for key, tally in tallies.items()
        ),
    )


def shared_scopes() -> QuerySet[Scope]:
    return Scope.objects.filter(user=None, case=None)


def rewrite(tallies: Mapping[Key, Tally], *, embedder_id: str, policy: Policy) -> None:
    """Update lessons and their vectors in place, even those of the run in force."""
    # One statement sets the embedder and the vectors, because an embedder's index refuses a centroid of
    # another size.
    shaped = _shaped(tallies, embedder_id=embedder_id)
    rows = {
        key: (*_stored(tally, embedder_id=embedder_id, policy=policy), *shaped[key])
        for key, tally in tallies.items()
    }
    _update((*_TALLIED, *_SHAPED), rows)


def shape(tallies: Mapping[Key, Tally], *, embedder_id: str) -> None:
    """Compute and store the vectors that each passage has learned from feedback.

    They are the passage's shifted vector, the centroid of the queries that gave it credit, and the vectors of
    its cues (past queries). They go in the passage's `Lesson` row, and search compares them with new queries.
    """
    _update(_SHAPED, _shaped(tallies, embedder_id=embedder_id))


def _shaped(tallies: Mapping[Key, Tally], *, embedder_id: str) -> dict[Key, Sequence[object]]:
    with_queries = {key: tally for key, tally in tallies.items() if tally.query_sum is not None}
    windows = passage_windows({key.passage_id for key in with_queries}, embedder_id)
    cued = {key: [UUID(cue.query) for cue in tally.latest_cues()] for key, tally in with_queries.items()}
    queries = query_vectors({recall_id for each in cued.values() for recall_id in each}, embedder_id)
    rows: dict[Key, Sequence[object]] = dict.fromkeys(tallies, (None,) * len(_SHAPED))
    for key, tally in with_queries.items():
        own = windows.get(key.passage_id)
        if own is not None and (moved := shift(own, tally)):
            cues = [_literal(queries[recall_id]) for recall_id in cued[key] if recall_id in queries]
            rows[key] = (
                _literal(moved.vector),
                moved.window if len(own) > 1 else None,
                None if moved.query_centroid is None else _literal(moved.query_centroid),
                array(cues) if cues else None,
            )
    return rows


def _literal(vector: Vectors) -> str:
    """Format a vector with only the digits that half precision keeps.

    This is several times quicker than pgvector.
    """
    return "[" + ",".join(["%.5g"] * len(vector)) % tuple(vector.tolist()) + "]"


def _stored(tally: Tally, *, embedder_id: str, policy: Policy) -> tuple[object, ...]:
    latest = sorted(tally.recalled, reverse=True)[: policy.often_recalled + SPARE_RECALL_TIMES]
    query_sum = (
        tally.query_sum.astype("<i8").tobytes() if tally.query_sum is not None and tally.weight else b""
    )
    recalled = array(each.at for each in latest), array(each.asker for each in latest)
    return (
        *(getattr(tally, name) for name in _PLAIN),
        *recalled,
        query_sum,
        json.dumps(tally.latest_cues()),
        embedder_id,
    )


def _update(columns: Sequence[str], rows: Mapping[Key, Sequence[Any]]) -> None:
    changes = ", ".join(f"{column} = %s" for column in columns)
    with connection.cursor() as cursor:
        cursor.executemany(
            f"UPDATE recall_lesson SET {changes} WHERE tenant_id = %s AND passage_id = %s AND since = %s",
            [(*values, current_tenant(), *key) for key, values in rows.items()],
        )
