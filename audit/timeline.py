"""List everything that happened in a case, or to a user outside any case, in order of time."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet, Value

from audit.receipts import RecallRecord, receipts_in_full, records_of
from feedback.models import Signal
from recall.models import EndUser, Receipt, Source, Version
from recall.models.sources import latest_versions
from recall.sources.cases import get_case
from recall.sources.derived import summary_lines
from recall.sources.visibility import listed_scopes
from recalld_core.listing import Listing, cursor_for, matching
from tenants.roles import Actor, Permission

RECALL, SIGNAL = "recall", "signal"
EVENT_TYPES = (*Source.Kind.values, RECALL, SIGNAL)
_KEY = ("moment", "place")


@dataclass(frozen=True, kw_only=True)
class Event:
    type: str
    at: datetime
    version: Version | None = None
    told: RecallRecord | None = None
    signal: Signal | None = None


def timeline(
    *,
    actor: Actor,
    case_id: UUID,
    purposes: Collection[str] = (Receipt.Purpose.LIVE,),
    summary_at: datetime | None = None,
) -> Listing[Event]:
    """List a case's events, oldest first. Only an actor who may read receipts sees recalls and signals.

    If `summary_at` is given, the lines of the case's summary take their place in the order at that time.
    """
    case = get_case(actor=actor, case_id=case_id)
    scope_ids = list(listed_scopes(actor, case_id=case.external_id).values_list("id", flat=True))
    # Turns that were sent together share a time, but their source ids are in the order of sending.
    said = latest_versions().filter(scope__in=scope_ids).exclude(source__kind__in=Source.DRAWN_FROM_TURNS)
    tables = [_placed(said, at="occurred_at", by="source_id")]
    if summary_at:
        lines = summary_lines(actor=actor, case_id=case.external_id)
        tables.append(lines.annotate(moment=Value(summary_at), place=F("source_id")))
    if actor.may(Permission.HISTORY):
        tables += [
            _placed(receipts_in_full().filter(case=case, purpose__in=purposes)),
            _placed(Signal.objects.filter(receipt__case=case, receipt__purpose__in=purposes)),
        ]
    return Listing(tables=tables, key=_KEY, load=_events_of)


def timeline_outside_cases(*, actor: Actor, user: EndUser, session_id: UUID | None = None) -> Listing[Event]:
    """List a user's turns, documents and recalls that belong to no case, oldest first."""
    actor.require(Permission.READ)
    scopes = listed_scopes(actor, user_id=user.external_id).filter(case=None)
    said = latest_versions().filter(scope__in=list(scopes.values_list("id", flat=True)))
    said = matching(said.exclude(source__kind__in=Source.DRAWN_FROM_TURNS), source__session=session_id)
    tables = [_placed(said, at="occurred_at", by="source_id")]
    if actor.may(Permission.HISTORY):
        recalls = receipts_in_full().filter(user=user, case=None, purpose=Receipt.Purpose.LIVE)
        tables.append(_placed(matching(recalls, session=session_id)))
    return Listing(tables=tables, key=_KEY, load=_events_of)


def cursor_at(version: Version) -> str:
    """Return the cursor of the timeline page that begins with this source, when the oldest event is first."""
    return cursor_for(_KEY, [version.occurred_at, UUID(int=version.source_id.int - 1)])


def _placed(rows: QuerySet[Any], *, at: str = "at", by: str = "id") -> QuerySet[Any]:
    placed: QuerySet[Any] = rows.annotate(moment=F(at), place=F(by))
    return placed


def _events_of(rows: list[Version | Receipt | Signal]) -> list[Event]:
    told = {each.receipt.id: each for each in records_of([row for row in rows if isinstance(row, Receipt)])}

    def event(row: Version | Receipt | Signal) -> Event:
        if isinstance(row, Version):
            return Event(type=row.source.kind, at=row.occurred_at, version=row)
        if isinstance(row, Receipt):
            return Event(type=RECALL, at=row.at, told=told[row.id])
        return Event(type=SIGNAL, at=row.at, signal=row)

    return list(map(event, rows))
