"""Place and release legal holds.

Erasure and retention read the holds under the erasure lock, so every change to a hold takes that lock too.
"""

from uuid import UUID

from django.db.models import QuerySet

from audit.erasure.footprint import Subject
from recall.models import Hold
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.erasure import take_erasure_lock
from recalld_core.errors import Conflict, NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.listing import Listing
from tenants.models import Tenant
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
    """Raise a conflict if there is any hold. Only an actor who may read holds is told their reasons."""
    told = actor.may(Permission.READ_SETTINGS)
    names = [f"{hold.id} ({hold.reason})" if told and hold.reason else str(hold.id) for hold in holds]
    if names:
        raise Conflict(
            f"Nothing was erased: legal hold {names[0]} covers some of it. An owner can release the hold.",
            code="held",
            errors={"holds": names},
        )


def place_hold(
    *, actor: Actor, subject: Subject, reason: str = "", idempotency: Idempotency | None = None
) -> Hold:
    actor.require(Permission.MANAGE)

    def place() -> str:
        take_erasure_lock()
        subject_id = subject.find(actor=actor)
        if subject_id is None:  # A hold on a misspelt id would protect nothing, while it seemed to.
            raise NotFound.of_field(f"{subject.kind}_id", f"There is no such {subject.kind}.")
        hold = Hold.objects.create(reason=reason, actor=actor.label, **{f"{subject.kind}_id": subject_id})
        ledger.record(
            ledger.Action.HOLD_PLACED, actor=actor, hold=hold.id, subject=subject.kind.value, of=subject_id
        )
        return str(hold.id)

    with in_tenant(actor.tenant.id):
        return get_hold(actor=actor, hold_id=UUID(once(actor, idempotency, place)))


def release_hold(*, actor: Actor, hold_id: UUID) -> None:
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        take_erasure_lock()
        get_hold(actor=actor, hold_id=hold_id).delete()
        ledger.record(ledger.Action.HOLD_RELEASED, actor=actor, hold=hold_id)


def refuse_removal_if_held(tenant: Tenant) -> None:
    """Refuse to clear or delete a tenant that has a legal hold.

    Call this in the transaction that removes the data, so that no hold can be placed until that ends.
    """
    take_erasure_lock()
    refuse_if_held(Hold.objects.order_by("id"), actor=Actor.system(tenant))
