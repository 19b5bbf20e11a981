"""List users with their counts and last activity. Call these functions inside `in_tenant`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Count, F, Max, Q

from recall.models import EndUser, Receipt, Source, Version
from recall.sources.queries import granted
from recalld_core.errors import NotFound
from recalld_core.listing import Listing, matching
from tenants.roles import Actor, Permission


@dataclass(frozen=True, kw_only=True)
class Counts:
    """What one user has. Sources that are withdrawn or blocked are not counted."""

    turns: int = 0
    documents: int = 0
    facts: int = 0
    cases: int = 0
    sessions: int = 0
    recalls: int = 0


@dataclass(frozen=True, kw_only=True)
class UserSummary:
    id: UUID
    user_id: str
    time_zone: str | None
    counts: Counts
    last_active_at: datetime | None
    """When a turn or a document was last stored for the user, or an application last recalled for them."""


def list_users(*, actor: Actor, user_id: str | None = None, q: str | None = None) -> Listing[UserSummary]:
    """List the users, newest first. `q` is a part of a user's id.

    An actor who may not see the whole tenant can only look up one user by `user_id`.
    """
    actor.require(Permission.READ)
    if user_id is None:
        actor.require(Permission.WHOLE_TENANT)
    users = matching(EndUser.objects.all(), external_id=user_id, external_id__icontains=q)
    return Listing(
        tables=[users], key=("id",), descending=True, load=lambda rows: summarise(rows, actor=actor)
    )


def get_user(*, actor: Actor, id: UUID) -> EndUser:
    actor.require(Permission.WHOLE_TENANT)
    user = EndUser.objects.filter(id=id).first()
    if user is None:
        raise NotFound("There is no such user. They may have been erased, or merged into another.")
    return user


def summarise(users: Sequence[EndUser], *, actor: Actor) -> list[UserSummary]:
    """Count what each user has in the actor's audiences."""
    counts, active = defaultdict[UUID, Counter[str]](Counter), defaultdict[UUID, list[datetime]](list)
    in_use = ~Q(source__state__in=Source.OUT_OF_USE)
    latest = granted(Version.objects.filter(scope__user__in=users, number=F("source__latest")), actor)
    written = latest.values(user_id=F("scope__user_id")).annotate(
        turns=Count("id", filter=in_use & Q(source__kind=Source.Kind.TURN)),
        documents=Count("id", filter=in_use & Q(source__kind=Source.Kind.DOCUMENT)),
        facts=Count("id", filter=in_use & Q(source__kind=Source.Kind.FACT)),
        cases=Count("scope__case_id", filter=in_use, distinct=True),
        sessions=Count("source__session_id", filter=in_use, distinct=True),
        last=Max("accepted_at", filter=~Q(source__kind__in=Source.DRAWN_FROM_TURNS)),
    )
    receipts = Receipt.objects.filter(user__in=users, purpose=Receipt.Purpose.LIVE)
    asked = receipts.values("user_id").annotate(recalls=Count("id"), last=Max("at"))
    rows: list[Mapping[str, Any]] = [*written, *asked]
    for row in rows:
        counts[row["user_id"]].update({each.name: row.get(each.name, 0) for each in fields(Counts)})
        active[row["user_id"]] += filter(None, [row["last"]])
    return [
        UserSummary(
            id=user.id,
            user_id=user.external_id,
            time_zone=user.time_zone or None,
            counts=Counts(**counts[user.id]),
            last_active_at=max(active[user.id], default=None),
        )
        for user in users
    ]
