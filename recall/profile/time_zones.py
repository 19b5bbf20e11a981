"""Read and set the time zone in which a user's days begin and end."""

from recall.models import EndUser
from recall.sources.scopes import find_or_create
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor, Permission


def get_time_zone(*, actor: Actor, user_id: str) -> str | None:
    actor.require(Permission.READ)
    with in_tenant(actor.tenant.id):
        return EndUser.objects.filter(external_id=user_id).values_list("time_zone", flat=True).first() or None


def set_time_zone(*, actor: Actor, user_id: str, time_zone: str | None) -> None:
    """Set the user's time zone, or clear it if `time_zone` is None."""
    actor.require(Permission.WRITE)
    with in_tenant(actor.tenant.id):
        if time_zone:
            find_or_create(EndUser, ("external_id",), [(user_id,)])
        EndUser.objects.filter(external_id=user_id).update(time_zone=time_zone or "")
