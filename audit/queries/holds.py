from uuid import UUID

from django.db.models import QuerySet

from recall.models import Hold
from recalld_core.errors import Conflict, NotFound
from recalld_core.listing import Listing
from tenants.roles import Actor, Permission


def list_holds(*, actor: Actor) -> Listing[Hold]:
    actor.require(Permission.READ_SETTINGS)
    return Listing(tables=[Hold.objects.select_related("user", "case")], key=("id",))


def get_hold(*, actor: Actor, hold_id: UUID) -> Hold:
    actor.require(Permission.READ_SETTINGS)
    hold = Hold.objects.select_related("user", "case").filter(id=hold_id).first()
    if hold is None:
        raise NotFound("There is no such hold.")
    return hold


def refuse_if_held(holds: QuerySet[Hold], *, actor: Actor) -> None:
    """Only an actor who may read holds is told their reasons."""
    told = actor.may(Permission.READ_SETTINGS)
    names = [f"{hold.id} ({hold.reason})" if told and hold.reason else str(hold.id) for hold in holds]
    if names:
        raise Conflict(
            f"Nothing was erased: legal hold {names[0]} covers some of it. An owner can release the hold.",
            code="held",
            errors={"holds": names},
        )
