"""Legal holds. Erasure and retention read them under the lock on learning, so these take it too."""

from uuid import UUID

from audit.queries.holds import get_hold, refuse_if_held
from audit.subjects import Subject
from feedback.actions.erasing import lock_learning
from recall.models import Hold
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import NotFound
from recalld_core.idempotency import Idempotency, once
from tenants.models import Tenant
from tenants.roles import Actor, Permission


def place_hold(
    *, actor: Actor, subject: Subject, reason: str = "", idempotency: Idempotency | None = None
) -> Hold:
    actor.require(Permission.MANAGE)

    def place() -> str:
        lock_learning()
        subject_id = subject.find(actor=actor)
        if subject_id is None:  # a hold on a misspelt id would protect nothing, and look as if it did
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
        lock_learning()
        get_hold(actor=actor, hold_id=hold_id).delete()
        ledger.record(ledger.Action.HOLD_RELEASED, actor=actor, hold=hold_id)


def refuse_removal_if_held(tenant: Tenant) -> None:
    """Call it in the transaction that clears or deletes the tenant: no hold can be placed until that ends."""
    lock_learning()
    refuse_if_held(Hold.objects.order_by("id"), actor=Actor.system(tenant))
