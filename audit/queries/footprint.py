"""All that is stored of a user, a case or a source: what an erasure takes, and what it leaves."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from audit.models import ReviewItem
from audit.subjects import Kind
from feedback.models import Credit, GapQuery, Signal
from recall import turns
from recall.models import (
    Chunk,
    Citation,
    Hit,
    Hold,
    Posting,
    Receipt,
    Scope,
    Session,
    Source,
    Vector,
    Version,
)

Ids = frozenset[UUID]


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """The rows from which everything else hangs by a foreign key."""

    users: Ids
    cases: Ids
    shared_cases: Ids
    """The user's other cases. These stay, less the user's part in them."""
    scopes: Ids
    sessions: Ids
    sources: Ids
    receipts: Ids

    def counts(self) -> dict[str, int]:
        of_passages = Q(passage__source_id__in=self.sources)
        of_receipts = Q(receipt_id__in=self.receipts)
        return {
            **{name: len(getattr(self, name)) for name in ("users", "cases", "sessions", "sources")},
            "versions": Version.objects.filter(source_id__in=self.sources).count(),
            "chunks": Chunk.objects.filter(of_passages).count(),
            "vectors": Vector.objects.filter(of_passages).count(),
            "postings": Posting.objects.filter(of_passages).count(),
            "review_items": ReviewItem.objects.filter(chunk__passage__source_id__in=self.sources).count(),
            "receipts": len(self.receipts),
            "signals": Signal.objects.filter(of_receipts).count(),
            "credits": Credit.objects.filter(of_receipts).count(),
            "gap_queries": GapQuery.objects.filter(of_receipts).count(),
        }

    def survives(self) -> dict[str, int]:
        """What belongs to others and touched it. Their answers may quote it."""
        told = Hit.objects.filter(source_id__in=self.sources).values("receipt_id")
        citing = Citation.objects.filter(receipt_id__in=told).exclude(version__source_id__in=self.sources)
        return {
            "shared_cases": len(self.shared_cases),
            "receipts": told.exclude(receipt_id__in=self.receipts).distinct().count(),
            "answers": citing.values("version__source_id").distinct().count(),
        }

    def holds(self) -> QuerySet[Hold]:
        """Those that cover any part of it."""
        scopes = Scope.objects.filter(versions__source_id__in=self.sources)
        receipts = Receipt.objects.filter(id__in=self.receipts)
        covers = Q(source_id__in=self.sources) | Q(user_id__in=self.users) | Q(case_id__in=self.cases)
        for rows in (scopes, receipts):
            covers |= Q(user_id__in=rows.values("user_id")) | Q(case_id__in=rows.values("case_id"))
        return Hold.objects.filter(covers).order_by("id")


def footprint_of(kind: str, subject_id: UUID | None) -> Footprint:
    """`subject_id` is our id of it, or None for a user or a case that is not known."""
    users, cases, sources = (
        frozenset([subject_id] if subject_id and kind == each else [])
        for each in (Kind.USER, Kind.CASE, Kind.SOURCE)
    )
    own_cases, shared_cases = _cases_of(users)
    cases |= own_cases
    theirs = Q(user_id__in=users) | Q(case_id__in=cases)
    scopes = _ids(Scope.objects.filter(theirs))
    receipts = _ids(Receipt.objects.filter(theirs)) | _recalls_that_repeat(sources)
    sources = _ids(Source.objects.filter(id__in=sources)) | _ids(
        Version.objects.filter(scope_id__in=scopes), "source_id"
    )
    return Footprint(
        users=users,
        cases=cases,
        shared_cases=shared_cases,
        scopes=scopes,
        sessions=_ids(Session.objects.filter(theirs)) | _sessions_left_empty(sources, receipts),
        sources=sources,
        receipts=receipts,
    )


def _cases_of(users: Ids) -> tuple[Ids, Ids]:
    """The cases that are theirs alone, and the rest of those that they wrote or asked in.

    Asking does not make a case theirs when it holds sources and none of those is theirs.
    """
    wrote = _ids(Scope.objects.filter(user_id__in=users), "case_id")
    asked = _ids(Receipt.objects.filter(user_id__in=users), "case_id")
    by_others = Q(case_id__in=wrote | asked, user__isnull=False) & ~Q(user_id__in=users)
    shared = (
        _ids(Scope.objects.filter(by_others), "case_id")
        | _ids(Receipt.objects.filter(by_others), "case_id")
        | _ids(Scope.objects.filter(case_id__in=asked - wrote), "case_id")
    )
    return (wrote | asked) - shared, shared


def _recalls_that_repeat(sources: Ids) -> Ids:
    """A user's turn is often also a recall's query, word for word."""
    found: Ids = frozenset()
    versions = Version.objects.filter(source_id__in=sources, source__kind=Source.Kind.TURN)
    for text, turn, user_id, case_id in versions.values_list(
        "text", "turn", "scope__user_id", "scope__case_id"
    ):
        said = {text, turns.as_query(turn or {})}
        theirs = Q(user_id=user_id) if user_id else Q(case_id=case_id)
        found |= _ids(Receipt.objects.filter(theirs, query__in={*said, *map(str.strip, said)}))
    return found


def _sessions_left_empty(sources: Ids, receipts: Ids) -> Ids:
    """A session in a case belongs to the case, but its id may say whose it was."""
    touched = _ids(Source.objects.filter(id__in=sources), "session_id")
    touched |= _ids(Receipt.objects.filter(id__in=receipts), "session_id")
    other_turns = Source.objects.filter(session=OuterRef("id")).exclude(id__in=sources)
    other_recalls = Receipt.objects.filter(session=OuterRef("id")).exclude(id__in=receipts)
    return _ids(Session.objects.filter(~Exists(other_turns), ~Exists(other_recalls), id__in=touched))


def _ids(rows: QuerySet[Any], column: str = "id") -> Ids:
    return frozenset(filter(None, rows.values_list(column, flat=True).distinct()))
