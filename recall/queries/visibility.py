"""The one rule for who sees what. Lists, timelines and recall all start from these scopes."""

from collections.abc import Collection

from django.db.models import Q, QuerySet

from recall.models import Case, EndUser, Scope
from recall.request import Reach
from tenants.roles import Actor, Permission


def visible_scopes(
    *, reach: Reach, user_id: str | None, case_id: str | None, audiences: Collection[str] | None
) -> QuerySet[Scope]:
    """`audiences` of None means all. The caller has checked that the actor may ask for this much."""
    scopes = Scope.objects.all() if audiences is None else Scope.objects.filter(audience__in=["", *audiences])
    if reach is Reach.TENANT:
        return scopes
    seen = Q(pk__in=[]) if reach is Reach.OWN else Q(user=None, case=None)
    if user_id:
        theirs = Q(user=EndUser.objects.filter(external_id=user_id).values("id")[:1])
        seen |= theirs & Q(case=None) if reach is Reach.CASE else theirs
    if case_id:
        seen |= Q(case=Case.objects.filter(external_id=case_id).values("id")[:1])
    return scopes.filter(seen)


def listed_scopes(actor: Actor, *, user_id: str | None = None, case_id: str | None = None) -> QuerySet[Scope]:
    """What a list shows: every audience that the actor has, of just the user and the case that it names."""
    reach = Reach.TENANT if actor.may(Permission.WHOLE_TENANT) else Reach.DEFAULT
    scopes = visible_scopes(reach=reach, user_id=user_id, case_id=case_id, audiences=actor.audiences)
    if user_id:
        scopes = scopes.filter(user__external_id=user_id)
    if case_id:
        scopes = scopes.filter(case__external_id=case_id)
    return scopes


def granted_scopes(actor: Actor) -> QuerySet[Scope]:
    """For a read by one of our own ids. A key vouches for any user, so only audiences limit it."""
    return visible_scopes(reach=Reach.TENANT, user_id=None, case_id=None, audiences=actor.audiences)
