"""The one rule for who sees what. Lists, timelines and recall all start from these scopes."""

from collections.abc import Collection

from django.db.models import QuerySet

from recall.models import Case, EndUser, Scope
from recall.models.sources import ASKING_ROLES
from recall.request import Reach
from recalld_core.db.sql import Bindings, row_of
from tenants.roles import Actor, Permission

_ASKING_ROLES = ", ".join(f"'{role}'" for role in ASKING_ROLES)


def visible_scopes_sql(
    bind: Bindings, *, reach: Reach, user: str, case: str, audiences: Collection[str] | None
) -> str:
    """Return SQL for the visible scopes' `id`, `user_id` and `case_id`, given SQL for both owners' ids.

    If `audiences` is None, all are visible. The caller must have checked that the actor may ask for this
    much.
    """
    shared, of_user, of_case = "user_id IS NULL AND case_id IS NULL", f"user_id = {user}", f"case_id = {case}"
    # What is recalled in a shared case ends up in an answer that the other users can read.
    of_user_unless_shared = f"{of_user} AND (case_id IS NULL OR NOT {_is_shared_case(user=user, case=case)})"
    seen = {
        Reach.DEFAULT: (shared, of_user_unless_shared, of_case),
        Reach.CASE: (shared, f"{of_user} AND case_id IS NULL", of_case),
        Reach.OWN: (of_user_unless_shared, of_case),
        Reach.TENANT: ("true",),
    }[reach]
    heard = "true"
    if audiences is not None:
        listed = f"{bind(['', *audiences])}::text[]"
        # An answer that drew on several audiences has their names joined, and its reader needs them all.
        heard = f"(audience = ANY({listed}) OR string_to_array(audience, ' & ') <@ {listed})"
    # A union is used rather than OR, so that each part uses its index whatever the planner estimates.
    return " UNION ".join(
        f"SELECT id, user_id, case_id FROM recall_scope WHERE tenant_id = %(tenant)s AND {whose} AND {heard}"
        for whose in seen
    )


def owner_sql(bind: Bindings, model: type[EndUser | Case], external_id: str | None) -> str:
    """Return SQL for our id of a user or a case, which is null if there is none."""
    table = model._meta.db_table
    return f"(SELECT id FROM {table} WHERE tenant_id = %(tenant)s AND external_id = {bind(external_id)})"


def visible_scopes(
    *, reach: Reach, user_id: str | None, case_id: str | None, audiences: Collection[str] | None
) -> QuerySet[Scope]:
    if reach is Reach.TENANT and audiences is None:
        return Scope.objects.all()
    bind = Bindings()
    user, case = owner_sql(bind, EndUser, user_id), owner_sql(bind, Case, case_id)
    visible = visible_scopes_sql(bind, reach=reach, user=user, case=case, audiences=audiences)
    return Scope.objects.filter(id__in=bind.subquery(f"SELECT id FROM ({visible}) visible"))


def listed_scopes(actor: Actor, *, user_id: str | None = None, case_id: str | None = None) -> QuerySet[Scope]:
    """Return the scopes that the actor may see when listing sources, cases or a case's timeline.

    Only scopes whose audience the actor may see are returned. If a user or a case is named, the scopes must
    belong to that user or case. If neither is named, an actor with the `WHOLE_TENANT` permission gets the
    scopes of every user and case, and any other actor gets only the scopes that have no user and no case.
    A user token always gets its own user's.
    """
    actor.require_user(user_id)
    user_id = actor.user_id or user_id
    reach = Reach.TENANT if actor.may(Permission.WHOLE_TENANT) else Reach.DEFAULT
    scopes = visible_scopes(reach=reach, user_id=user_id, case_id=case_id, audiences=actor.audiences)
    # Each owner is looked up once. As a join, a poor plan would look it up again for every row.
    if user_id:
        scopes = scopes.filter(user=EndUser.objects.filter(external_id=user_id).values("id")[:1])
    if case_id:
        scopes = scopes.filter(case=Case.objects.filter(external_id=case_id).values("id")[:1])
    return scopes


def granted_scopes(actor: Actor) -> QuerySet[Scope]:
    """Return the scopes that the actor may read by id.

    A key vouches for any user, so only audiences limit it.
    """
    return visible_scopes(reach=Reach.TENANT, user_id=None, case_id=None, audiences=actor.audiences)


def _is_shared_case(*, user: str, case: str) -> str:
    """Return SQL for whether another end user has spoken in the case. An agent's replies do not count."""
    return f"""EXISTS (
        SELECT FROM recall_scope other
        WHERE other.tenant_id = %(tenant)s AND other.case_id = {case} AND other.user_id <> {user} AND EXISTS (
            SELECT FROM recall_version version, {row_of("source", "version.source_id")}
            WHERE version.tenant_id = %(tenant)s AND version.scope_id = other.id
                AND version.role IN ({_ASKING_ROLES}) AND version.number = source.latest
            OFFSET 0
        )
    )"""
