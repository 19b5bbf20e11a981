"""Store the feedback that callers and members give on recalls, and look up a member's thumbs."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q, QuerySet, Subquery
from django.utils import timezone

from feedback.models import WITHDRAWN, Credit, Signal
from recall.models import Hit, Receipt
from recalld_core.db.isolation import in_tenant
from recalld_core.erasure import take_erasure_lock
from recalld_core.errors import Invalid, NotFound
from recalld_core.idempotency import Idempotency, once
from tenants.roles import Actor, Permission


def give_feedback(
    *,
    actor: Actor,
    recall_id: UUID,
    signal: str,
    chunk_ids: Sequence[UUID] = (),
    comment: str = "",
    idempotency: Idempotency | None = None,
) -> Signal:
    """Store a signal. It replaces the actor's earlier thumb on the recall, or earlier signal of that kind."""
    actor.require(Permission.FEEDBACK)
    slot = "thumb" if signal in Signal.THUMBS else signal

    def save() -> None:
        returned = _returned_chunks(actor, recall_id)
        if unknown := set(chunk_ids) - set(returned):
            raise Invalid.of_field("chunk_ids", f"The chunk {min(unknown)} is not in this recall's results.")
        given = Signal(
            receipt_id=recall_id,
            kind=signal,
            actor=actor.label,
            slot=slot,
            at=timezone.now(),
            chunk_ids=[chunk_id for chunk_id in returned if chunk_id in chunk_ids or not chunk_ids],
            named=bool(chunk_ids),
            comment=comment,
        )
        Signal.objects.bulk_create(
            [given],
            update_conflicts=True,
            unique_fields=["tenant_id", "receipt", "actor", "slot"],
            update_fields=["kind", "at", "chunk_ids", "named", "comment"],
        )

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, save)
        stored = Signal.objects.filter(receipt_id=recall_id, actor=actor.label, slot=slot).first()
    if stored is None:
        raise NotFound("This feedback was stored, and its recall has since been erased.", code="erased")
    return stored


def press_thumb(
    *,
    actor: Actor,
    recall_id: UUID,
    signal: str,
    chunk_id: UUID | None,
    idempotency: Idempotency | None = None,
) -> bool:
    """Give a thumb, or take it back if the member has already given it. Return whether it is now set."""
    actor.require(Permission.FEEDBACK)

    def press() -> bool:
        take_erasure_lock()
        same_kind = [
            each for each in thumbs_on_question(actor=actor, recall_id=recall_id) if each.kind == signal
        ]
        if chunk_id is None:
            given = [each for each in same_kind if each.receipt_id == recall_id]
        else:
            given = [each for each in same_kind if each.named and chunk_id in each.chunk_ids]
        for thumb in given:
            _take_back(thumb, chunk_id=chunk_id)
        if not given:
            beside = [
                key
                for each in same_kind
                if each.named and each.receipt_id == recall_id
                for key in each.chunk_ids
            ]
            chunk_ids = [*beside, chunk_id] if chunk_id else []
            give_feedback(actor=actor, recall_id=recall_id, signal=signal, chunk_ids=chunk_ids)
        return not given

    with in_tenant(actor.tenant.id):
        return once(actor, idempotency, press)


def thumbs_on_question(*, actor: Actor, recall_id: UUID) -> QuerySet[Signal]:
    """Find the member's thumbs on this recall, and on their other recalls of the same query in the same case.

    A case's side panel makes a new recall each time it is shown, but to the member these are one question.
    """
    this = Receipt.objects.filter(id=recall_id)
    repeats = Q(actor=actor.label, case=Subquery(this.values("case")), query=Subquery(this.values("query")))
    recalls = Receipt.objects.filter(Q(id=recall_id) | repeats)
    return Signal.objects.filter(receipt_id__in=recalls.values("id"), actor=actor.label, slot="thumb")


def liked_chunks(*, actor: Actor, recall_id: UUID) -> set[UUID]:
    """Find the chunks that the member has marked helpful for this recall's question."""
    thumbs = thumbs_on_question(actor=actor, recall_id=recall_id).filter(kind=Signal.Kind.HELPFUL, named=True)
    return {chunk_id for chunk_ids in thumbs.values_list("chunk_ids", flat=True) for chunk_id in chunk_ids}


def _take_back(thumb: Signal, *, chunk_id: UUID | None) -> None:
    Credit.objects.filter(receipt_id=thumb.receipt_id).update(basis=WITHDRAWN)
    thumb.chunk_ids = [key for key in thumb.chunk_ids if chunk_id and key != chunk_id]
    if thumb.chunk_ids:
        thumb.save(update_fields=["chunk_ids"])
    else:
        thumb.delete()


def _returned_chunks(actor: Actor, recall_id: UUID) -> list[UUID]:
    # The lock keeps an erasure from deleting the receipt between here and the insert.
    receipt = Receipt.objects.only("request").filter(id=recall_id).select_for_update(no_key=True).first()
    if receipt is None or not _granted(actor, receipt):
        raise NotFound("There is no such recall.")
    return list(
        Hit.objects.filter(Hit.RESULTS, receipt=receipt).order_by("rank").values_list("chunk_id", flat=True)
    )


def _granted(actor: Actor, receipt: Receipt) -> bool:
    return actor.audiences is None or set(receipt.request.get("audiences", ())) <= {"", *actor.audiences}
