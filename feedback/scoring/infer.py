"""Store the signals that can be inferred from sessions."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import F, OuterRef, QuerySet, Subquery

from feedback.models import Signal
from feedback.rules.inference import MAX_FOLLOW_UP_DELAY, Inferred, SessionEvent, infer
from feedback.scoring.past_queries import Packed, query_vectors, unpacked
from feedback.scoring.steps import Step
from recall.embedders import get_embedder
from recall.models import Hit, Receipt, Vector, Version
from recall.models.sources import PAIR
from recall.sources.turns import cited_recalls
from recalld_core.db.models import new_id
from recalld_core.db.sql import array, insert_rows
from tenants.roles import ActorKind

EVENTS_PER_STEP = 2_000
BACK_DATED = timedelta(minutes=5)
"""A turn that took longer than this to be recorded says nothing of how quickly the user replied."""

_Span = tuple[datetime, datetime]


def infer_from_recalls(step: Step) -> None:
    _infer_around(step, step.next_rows(_recalls(), "session_id", by="at", limit=EVENTS_PER_STEP))


def infer_from_turns(step: Step) -> None:
    _infer_around(
        step, step.next_rows(_turns(), "source__session_id", by="accepted_at", limit=EVENTS_PER_STEP)
    )


def _recalls() -> QuerySet[Receipt]:
    return Receipt.objects.filter(learn=True, purpose=Receipt.Purpose.LIVE, session__isnull=False)


def _turns() -> QuerySet[Version]:
    return Version.objects.filter(
        turn__isnull=False,
        number=1,
        role__in=("user", "assistant", PAIR),
        source__session__isnull=False,
        occurred_at__gte=F("accepted_at") - BACK_DATED,
    )


def _infer_around(step: Step, new_events: Sequence[tuple[Any, ...]]) -> None:
    """Store the signals that these new events imply for the recalls before them."""
    if not new_events:
        return
    first, last = new_events[0][0], new_events[-1][0]
    span = (first - MAX_FOLLOW_UP_DELAY, min(last + MAX_FOLLOW_UP_DELAY, step.run.cutoff))
    within = timedelta(seconds=step.tenant.policy.rephrase_seconds)
    alike = get_embedder(step.run.embedder).knee
    sessions = _sessions({session_id for _, _, session_id in new_events}, span, embedder_id=step.run.embedder)
    shown = (each for events in sessions for each in infer(events, rephrase_within=within, alike=alike))
    step.count(inferred=_log([each for each in shown if first <= each.at <= last]))


def _sessions(
    session_ids: Collection[UUID], span: _Span, *, embedder_id: str
) -> Iterator[list[SessionEvent]]:
    recalls = _recalls().filter(session_id__in=session_ids, at__range=span).order_by("at", "id")
    rows = list(recalls.values_list("session_id", "id", "at", "user_id", "query", "exchange_id"))
    vectors = query_vectors([row[1] for row in rows], embedder_id)
    sessions: dict[UUID, list[tuple[UUID, SessionEvent]]] = defaultdict(list)
    for session_id, recall_id, at, user_id, query, exchange_id in rows:
        recall = SessionEvent(
            at=at,
            user_id=user_id,
            text=query,
            vector=vectors.get(recall_id),
            recall_id=recall_id,
            exchange_id=exchange_id,
        )
        sessions[session_id].append((recall_id, recall))
    for session_id, turn_id, turn in _turn_events(list(sessions), span, embedder_id=embedder_id):
        sessions[session_id].append((turn_id, turn))
    for events in sessions.values():
        # Ids are ordered by time too, so they break a tie.
        yield [event for _, event in sorted(events, key=lambda pair: (pair[1].at, pair[0]))]


def _turn_events(
    session_ids: Collection[UUID], span: _Span, *, embedder_id: str
) -> Iterator[tuple[UUID, UUID, SessionEvent]]:
    opening = Vector.objects.filter(passage__chunks__version=OuterRef("id"), embedder=embedder_id, window=0)
    turns = _turns().filter(source__session_id__in=session_ids, accepted_at__range=span)
    rows = turns.values_list(
        *("source__session_id", "id", "accepted_at", "scope__user_id", "role", "text", "turn"),
        Packed(Subquery(opening.order_by("passage__chunks__start").values("embedding")[:1])),
    )
    for session_id, version_id, at, user_id, role, text, turn, packed in rows:
        prompt = turn.get("prompt")
        event = SessionEvent(
            at=at,
            user_id=user_id,
            text=prompt if isinstance(prompt, str) else text,
            vector=unpacked(packed) if packed else None,
            asks=role != "assistant" and bool(text),
            answers=role != "user" and bool(text),
            cites=frozenset(cited_recalls(turn)),
        )
        yield session_id, version_id, event


def _log(inferred: Sequence[Inferred]) -> int:
    """Store inferred signals, and return how many were new.

    A recall keeps the first signal inferred for it.
    """
    known = Signal.objects.filter(receipt_id__in=[each.recall_id for each in inferred], inferred=True)
    known_ids = set(known.values_list("receipt_id", flat=True))
    new = [each for each in inferred if each.recall_id not in known_ids]
    returned = defaultdict(list)
    hits = Hit.objects.filter(Hit.RESULTS, receipt_id__in=[each.recall_id for each in new]).order_by("rank")
    for recall_id, chunk_id in hits.values_list("receipt_id", "chunk_id"):
        returned[recall_id].append(chunk_id)
    same = {
        "inferred": True,
        "actor": ActorKind.SYSTEM.value,
        "slot": "inferred",
        "named": False,
        "comment": "",
    }
    insert_rows(
        Signal,
        ("id", "receipt_id", "kind", "at", "chunk_ids", "strength", *same),
        (
            (
                new_id(),
                each.recall_id,
                each.kind,
                each.at,
                array(returned[each.recall_id]),
                each.strength,
                *same.values(),
            )
            for each in new
        ),
    )
    return len(new)
