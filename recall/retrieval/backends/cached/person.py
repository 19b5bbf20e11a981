"""Find in cached scopes what `recall.retrieval.person` and `recall.retrieval.sessions` find in Postgres."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from uuid import UUID

import numpy as np

from recall.models import Source
from recall.models.sources import ASSISTANT, PAIR, SUMMARY
from recall.ranking import query
from recall.ranking.person import ALWAYS, SHORT_REPLY
from recall.ranking.wording import Intent
from recall.retrieval import person
from recall.retrieval.backends.cached.snapshot import Entry, ScopeSnapshot
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.person import PersonsPassages, PersonWanted
from recall.retrieval.sessions import Earlier


def persons_passages(snapshots: Sequence[ScopeSnapshot], wanted: PersonWanted) -> PersonsPassages:
    own = [each for each in snapshots if wanted.user and each.user_id == wanted.user]
    facts = _in_force(own, Source.Kind.FACT, distilled=wanted.distilled)
    facts.sort(key=lambda each: each.category not in ALWAYS)
    labels = {each.placed.passage_id: each.category for each in facts[: person.MAX_FACTS]}
    if wanted.summary:
        lines = _in_force(snapshots, Source.Kind.SUMMARY, distilled=True)[: person.MAX_SUMMARY_LINES]
        labels |= {each.placed.passage_id: SUMMARY for each in lines}
    return PersonsPassages(
        facts=labels,
        changes=_changes(snapshots),
        others={each.placed.passage_id for each in _whole_stretch(snapshots, wanted)},
    )


def earlier_turns(snapshots: Sequence[ScopeSnapshot], conditions: SearchConditions) -> Earlier:
    latest = [
        turn
        for snapshot in snapshots
        for session in conditions.session_ids
        for turn in islice(_from_the_end(snapshot, session, conditions), len(query.WEIGHTS))
    ]
    latest.sort(key=lambda turn: (turn[0].created_at, turn[0].placed.position), reverse=True)
    latest = [turn for turn in latest[: len(query.WEIGHTS)] if any(len(each.vectors) for each in turn)]
    return Earlier(
        said=[
            query.Said(
                vector=np.concatenate([each.vectors for each in turn]).mean(axis=0),
                messages=2 if turn[0].placed.role == PAIR else 1,
            )
            for turn in latest
        ],
        passage_ids=frozenset(each.placed.passage_id for turn in latest for each in turn),
    )


def _from_the_end(
    snapshot: ScopeSnapshot, session: UUID, conditions: SearchConditions
) -> Iterator[list[Entry]]:
    """Yield the passages of each turn in the session, but for the query itself."""
    rows = (row for _, _, row in reversed(snapshot.of_session.get(session, ())) if snapshot.live[row])
    for source_id, turn in groupby(map(snapshot.entries.__getitem__, rows), lambda each: each.source_id):
        if source_id not in conditions.query_sources:
            yield list(turn)


def _latest_first(snapshots: Sequence[ScopeSnapshot], kind: str) -> list[Entry]:
    """Return the first passage of each source of this kind."""
    firsts: dict[int, Entry] = {}
    for snapshot in snapshots:
        for row in snapshot.of_kind.get(kind, ()):
            if snapshot.live[row]:
                entry = snapshot.entries[row]
                if firsts.setdefault(entry.source_id.int, entry).placed.start > entry.placed.start:
                    firsts[entry.source_id.int] = entry
    return sorted(
        firsts.values(), key=lambda it: (it.placed.occurred_at, it.placed.version_id.int), reverse=True
    )


def _in_force(snapshots: Sequence[ScopeSnapshot], kind: str, *, distilled: bool) -> list[Entry]:
    entries = _latest_first(snapshots, kind)
    if not distilled:
        return [each for each in entries if not each.is_distilled]
    replaced = {source_id for each in entries for source_id in each.replaces or ()}
    return [each for each in entries if each.source_id not in replaced] if replaced else entries


def _changes(snapshots: Sequence[ScopeSnapshot]) -> set[UUID]:
    latest = sorted(
        (number, row, place) for place, each in enumerate(snapshots) for number, row in each.may_change
    )
    return {
        snapshots[place].entries[row].placed.passage_id
        for _, row, place in latest[-person.MAX_CHANGES :]
        if snapshots[place].said(row).announces_change
    }


def _whole_stretch(snapshots: Sequence[ScopeSnapshot], wanted: PersonWanted) -> list[Entry]:
    """Return the turns of the period that the query names, or a sample of all turns for an overview."""
    if period := wanted.period:
        turns = [
            it
            for it in _latest_first(snapshots, Source.Kind.TURN)
            if period[0] <= it.placed.occurred_at < period[1]
        ]
        return sorted(turns, key=lambda each: each.placed.role == ASSISTANT)[: person.MAX_TURNS_OF_A_PERIOD]
    if wanted.reading.intent is not Intent.OVERVIEW:
        return []
    turns = _latest_first(snapshots, Source.Kind.TURN)
    turns = [each for each in turns if each.placed.role != ASSISTANT or each.version_length <= SHORT_REPLY]
    step = 1 + len(turns) // person.SAMPLED_TURNS
    return [each for age, each in enumerate(turns, start=1) if age <= person.LATEST_TURNS or age % step == 0]
