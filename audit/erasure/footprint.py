"""Find the rows that belong to the user, case or source that an erasure or a hold names."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from audit.models import Erasure, ReviewItem
from recall.models import (
    Case,
    Chunk,
    Citation,
    EndUser,
    Hit,
    Hold,
    Input,
    Passage,
    Posting,
    Receipt,
    Scope,
    Session,
    Source,
    Vector,
    Version,
)
from recall.models.scopes import STAFF
from recall.models.sources import ASKING_ROLES, ASSISTANT, NOTE, latest_versions
from recall.sources import turns
from recall.sources.derived import derived_from
from recall.sources.queries import get_source
from recalld_core.erasure import erasure_parts
from recalld_core.errors import Invalid
from tenants.roles import Actor

Kind = Erasure.Subject

Ids = frozenset[UUID]

_LIVE = Q(purpose=Receipt.Purpose.LIVE)
_NOT_AN_END_USER = (ASSISTANT, NOTE, "agent", *filter(None, turns.UNINDEXED_ROLES))


@dataclass(frozen=True)
class Subject:
    kind: Kind
    id: str
    """This is the caller's own id for a user or a case, and recalld's id for a source."""

    @classmethod
    def of(
        cls, *, user_id: str | None = None, case_id: str | None = None, source_id: UUID | None = None
    ) -> Self:
        given = {Kind.USER: user_id, Kind.CASE: case_id, Kind.SOURCE: source_id}
        subjects = [cls(kind, str(value)) for kind, value in given.items() if value is not None]
        if len(subjects) != 1:
            raise Invalid("Name exactly one of user_id, case_id and source_id.", code="one_subject")
        if not subjects[0].id.strip():
            raise Invalid.of_field(f"{subjects[0].kind}_id", "An id may not be blank.")
        return subjects[0]

    def find(self, *, actor: Actor) -> UUID | None:
        """Return the subject's primary key, or None for an unknown user or case.

        An unknown source is an error.
        """
        if self.kind is Kind.SOURCE:
            return get_source(actor=actor, source_id=UUID(self.id)).source_id
        owners = EndUser.objects.all() if self.kind is Kind.USER else Case.objects.all()
        return owners.filter(external_id=self.id).values_list("id", flat=True).first()


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """A footprint lists the rows that an erasure deletes directly. Foreign keys cascade to all the rest."""

    users: Ids
    cases: Ids
    shared_cases: Ids
    """The user shares these cases with others. The cases stay, and only the user's part in them is erased."""
    scopes: Ids
    sessions: Ids
    sources: Ids
    moved_sources: Ids
    """These sources now belong to someone else. They stay, and only their versions in `scopes` are erased."""
    receipts: Ids

    def versions(self) -> QuerySet[Version]:
        return Version.objects.filter(Q(source_id__in=self.sources) | Q(scope_id__in=self.scopes))

    def counts(self) -> dict[str, int]:
        passages = Passage.objects.filter(Q(source_id__in=self.sources) | Q(scope_id__in=self.scopes))
        of_passages = Q(passage__in=passages)
        return {
            **{name: len(getattr(self, name)) for name in ("users", "cases", "sessions", "sources")},
            "versions": self.versions().count(),
            "chunks": Chunk.objects.filter(of_passages).count(),
            "vectors": Vector.objects.filter(of_passages).count(),
            "postings": Posting.objects.filter(of_passages).count(),
            "review_items": ReviewItem.objects.filter(chunk__passage__in=passages).count(),
            "receipts": len(self.receipts),
            **{name: n for part in erasure_parts() for name, n in part.count(self.receipts).items()},
        }

    def survives(self) -> dict[str, int]:
        """Count other people's data that touched the subject and will stay.

        Their answers may quote the subject.
        """
        version_ids = _ids(self.versions())
        told = Hit.objects.filter(version_id__in=version_ids).values("receipt_id")
        citing = Citation.objects.filter(receipt_id__in=told).exclude(version_id__in=version_ids)
        return {
            "shared_cases": len(self.shared_cases),
            "receipts": told.exclude(receipt_id__in=self.receipts).distinct().count(),
            "answers": citing.values("version__source_id").distinct().count(),
            **({"moved_sources": len(self.moved_sources)} if self.moved_sources else {}),
        }

    def holds(self) -> QuerySet[Hold]:
        """Return the legal holds that cover any part of the footprint."""
        sources = self.sources | self.moved_sources
        scopes = Scope.objects.filter(versions__source_id__in=sources)
        receipts = Receipt.objects.filter(id__in=self.receipts)
        covers = Q(source_id__in=sources) | Q(user_id__in=self.users) | Q(case_id__in=self.cases)
        # A hold on a turn keeps what was derived from it, but not from going with another of its turns.
        inputs = Input.objects.filter(derived__in=self.sources - derived_from(sources))
        covers |= Q(source_id__in=inputs.values("turn_id"))
        for rows in (scopes, receipts):
            covers |= Q(user_id__in=rows.values("user_id")) | Q(case_id__in=rows.values("case_id"))
        return Hold.objects.filter(covers).order_by("id")


def footprint_of(kind: str, subject_id: UUID | None) -> Footprint:
    """Return a subject's footprint. `subject_id` is its primary key, or None for an unknown user or case."""
    users, cases, named = (
        frozenset([subject_id] if subject_id and kind == each else [])
        for each in (Kind.USER, Kind.CASE, Kind.SOURCE)
    )
    own_scopes = _ids(Scope.objects.filter(Q(user_id__in=users) | Q(case_id__in=cases)))
    written = Version.objects.filter(scope_id__in=own_scopes)
    sources = _ids(Source.objects.filter(id__in=named))
    sources |= _ids(written.filter(number=F("source__latest")), "source_id")
    sources |= _ids(staff_notes().filter(scope__case__in=cases_only_about(users)), "source_id")
    sources |= _ids(Source.objects.filter(noticed_in__in=sources)) | derived_from(sources)
    own_cases, shared_cases = _cases_of(users, sources)
    cases |= own_cases
    theirs = Q(user_id__in=users) | Q(case_id__in=cases)
    scopes = _ids(Scope.objects.filter(theirs))
    receipts = _ids(Receipt.objects.filter(theirs)) | _recalls_that_repeat(sources, erased=theirs)
    # A turn keeps the session in which it was said, even after it has moved to another user.
    said_by_them = _ids(written.filter(number=1), "source_id")
    sessions = _ids(Session.objects.filter(theirs)) | _sessions_left_empty(sources | said_by_them, receipts)
    return Footprint(
        users=users,
        cases=cases,
        shared_cases=shared_cases,
        scopes=scopes,
        sessions=sessions,
        sources=sources,
        moved_sources=_ids(written, "source_id") - sources,
        receipts=receipts | _ids(Receipt.objects.filter(session_id__in=sessions)),
    )


def staff_notes() -> QuerySet[Version]:
    """Return the latest versions of the staff's notes that name no user."""
    return latest_versions().filter(role=NOTE, scope__audience=STAFF, scope__user=None)


def cases_only_about(users: Ids) -> Ids:
    """Find the cases in which these users are the only end users, so that the staff's notes are about them.

    A turn that names no user may be another person's, unless its role shows that it is not.
    """
    spoke = _ids(latest_versions().filter(scope__user_id__in=users, role__in=ASKING_ROLES), "scope__case_id")
    others_text = Version.objects.filter(scope__case_id__in=spoke).exclude(scope__user_id__in=users)
    by_a_person = Q(source__kind=Source.Kind.TURN) & ~Q(role__in=_NOT_AN_END_USER)
    others_recalls = Receipt.objects.filter(_LIVE, case_id__in=spoke, user__isnull=False)
    return (
        spoke
        - _ids(others_text.filter(Q(scope__user__isnull=False) | by_a_person), "scope__case_id")
        - _ids(others_recalls.exclude(user_id__in=users), "case_id")
    )


def _cases_of(users: Ids, sources: Ids) -> tuple[Ids, Ids]:
    """Split the cases in which the users wrote or asked into their own cases and shared cases.

    A case is shared if it holds any text that is not theirs, with or without a user's name on it, or if
    another user asked in it. A recall by staff makes a case neither theirs nor shared.
    """
    wrote = _ids(Scope.objects.filter(user_id__in=users), "case_id")
    asked = _ids(Receipt.objects.filter(_LIVE, user_id__in=users), "case_id")
    others_scopes = Scope.objects.filter(case_id__in=wrote | asked).exclude(user_id__in=users)
    others_text = Version.objects.filter(scope=OuterRef("id")).exclude(source_id__in=sources)
    others_recalls = Receipt.objects.filter(_LIVE, case_id__in=wrote | asked).exclude(user_id__in=users)
    shared = _ids(others_scopes.filter(Exists(others_text)), "case_id")
    # If all of a case's text is theirs, a recall in it that names no user counts as theirs too.
    shared |= _ids(others_recalls.exclude(user=None, case_id__in=wrote), "case_id")
    return (wrote | asked) - shared, shared


def _recalls_that_repeat(sources: Ids, *, erased: Q) -> Ids:
    """Find the recalls whose query repeats one of these turns word for word, or says that it quotes one.

    Such a recall was made by the turn's user, or in the turn's case without a user. `erased` selects the
    receipts that are deleted anyway.
    """
    said: defaultdict[Q, set[str]] = defaultdict(set)
    versions = Version.objects.filter(source_id__in=sources, source__kind=Source.Kind.TURN)
    turns_of: defaultdict[UUID, set[str]] = defaultdict(set)
    columns = ("source_id", "text", "turn", "scope__user_id", "scope__case_id")
    for source_id, text, turn, user_id, case_id in versions.values_list(*columns).iterator():
        askers = [Q(user_id=user_id)] if user_id else []
        if case_id:
            turns_of[case_id].add(str(source_id))
            askers.append(Q(case_id=case_id, user=None) if user_id else Q(case_id=case_id))
        for asker in askers:
            for words in (text, turns.as_query(turn or {})):
                said[asker] |= {words, words.strip()}
    found: Ids = frozenset()
    for asker, queries in said.items():
        found |= _ids(Receipt.objects.filter(asker, query__in=queries).exclude(erased))
    for case_id, turn_ids in turns_of.items():
        quoting = Receipt.objects.filter(case_id=case_id, request__quoted_turns__has_any_keys=list(turn_ids))
        found |= _ids(quoting.exclude(erased))
    return found


def _sessions_left_empty(sources: Ids, receipts: Ids) -> Ids:
    """Find the sessions that the erasure leaves empty.

    They are deleted too, since an id may name a person.
    """
    touched = _ids(Source.objects.filter(id__in=sources), "session_id")
    touched |= _ids(Receipt.objects.filter(id__in=receipts), "session_id")
    other_turns = Source.objects.filter(session=OuterRef("id")).exclude(id__in=sources)
    other_recalls = Receipt.objects.filter(_LIVE, session=OuterRef("id")).exclude(id__in=receipts)
    return _ids(Session.objects.filter(~Exists(other_turns), ~Exists(other_recalls), id__in=touched))


def _ids(rows: QuerySet[Any], column: str = "id") -> Ids:
    return frozenset(filter(None, rows.values_list(column, flat=True).distinct()))
