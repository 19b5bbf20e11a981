"""Reading the thumbs that a member has given. Call these inside `in_tenant`."""

from uuid import UUID

from django.db.models import Q, QuerySet, Subquery

from feedback.models import Signal
from recall.models import Receipt
from tenants.roles import Actor


def thumbs_on_question(*, actor: Actor, recall_id: UUID) -> QuerySet[Signal]:
    """Find the member's thumbs on this recall, and on their own other recalls of its query in its case.

    A case's side panel recalls afresh each time it is shown, and to the member those are all one question.
    """
    this = Receipt.objects.filter(id=recall_id)
    repeats = Q(actor=actor.label, case=Subquery(this.values("case")), query=Subquery(this.values("query")))
    recalls = Receipt.objects.filter(Q(id=recall_id) | repeats)
    return Signal.objects.filter(receipt_id__in=recalls.values("id"), actor=actor.label, slot="thumb")


def liked_chunks(*, actor: Actor, recall_id: UUID) -> set[UUID]:
    """Find the chunks that the member has marked helpful for this recall's question."""
    thumbs = thumbs_on_question(actor=actor, recall_id=recall_id).filter(kind=Signal.Kind.HELPFUL, named=True)
    return {chunk_id for chunk_ids in thumbs.values_list("chunk_ids", flat=True) for chunk_id in chunk_ids}
