"""Every recall leaves a receipt before it answers."""

from dataclasses import asdict
from datetime import datetime
from uuid import UUID

from recall import context
from recall.actions.parties import Parties
from recall.digests import receipt_digest
from recall.drafts import Address
from recall.embedders import Vectors
from recall.models import Hit, Receipt
from recall.queries.results import answer_of
from recall.request import RecallRequest
from recall.results import Answer
from tenants.digests import as_json, new_salt
from tenants.errors import NotFound
from tenants.idempotency import Idempotency, once
from tenants.isolation import in_tenant
from tenants.roles import Actor


def leave_receipt(
    answer: Answer,
    *,
    actor: Actor,
    request: RecallRequest,
    purpose: Receipt.Purpose,
    query_vector: Vectors | None,
    run_id: UUID | None,
    at: datetime,
    milliseconds: float,
    idempotency: Idempotency | None,
) -> Answer:
    """Gives the answer to send: this one, or for a replay the one that was sent first."""

    def save() -> str:
        address = Address(user_id=request.user_id, case_id=request.case_id)
        parties = Parties.of([address])
        sessions = parties.sessions([(request.session_id, address)] if request.session_id else [])
        receipt = Receipt(
            id=answer.recall_id,
            at=at,
            actor=actor.label,
            purpose=purpose.value,
            user=parties.users.get(request.user_id),
            case=parties.cases.get(request.case_id),
            session=next(iter(sessions.values()), None),
            exchange_id=request.exchange_id or "",
            query=request.query,
            request=as_json(request.options()),
            learn=request.learn and purpose is not Receipt.Purpose.AUDIT,
            embedder=answer.embedder,
            query_vector=query_vector,
            run_id=run_id,
            policy=asdict(actor.tenant.policy),
            empty_reason=answer.empty_reason or "",
            degraded=answer.degraded,
            renderer=context.VERSION,
            milliseconds=milliseconds,
            salt=new_salt(),
        )
        hits = [
            Hit(
                receipt=receipt,
                rank=rank,
                chunk_id=result.chunk_id,
                version_id=result.version_id,
                source_id=result.source_id,
                similarity=result.similarity,
                score=result.score,
                parts=result.parts,
                basis=result.basis or "",
            )
            for rank, result in enumerate(answer.results)
        ]
        receipt.digest = receipt_digest(receipt, hits)
        receipt.save(force_insert=True)
        Hit.objects.bulk_create(hits)
        return str(receipt.id)

    with in_tenant(actor.tenant.id):
        first_id = once(actor, idempotency, save)
        if first_id == str(answer.recall_id):
            return answer
        first = Receipt.objects.filter(id=first_id).first()
        if first is None:
            raise NotFound("This recall was answered, and its receipt has since been erased.", code="erased")
        return answer_of(first)
