"""Every recall leaves a receipt before it answers."""

from datetime import datetime

from recall import context
from recall.actions.parties import Parties
from recall.digests import receipt_digest
from recall.drafts import Address
from recall.models import Case, EndUser, Hit, Receipt, Session
from recall.queries.results import answer_of
from recall.request import RecallRequest
from recall.results import Answer
from recall.search.memory import Search
from recall.search.outset import Asker
from recalld_core.db import sql
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import as_json, new_salt
from recalld_core.errors import NotFound
from recalld_core.idempotency import Idempotency, once
from tenants.roles import Actor


def leave_receipt(
    answer: Answer,
    *,
    actor: Actor,
    search: Search,
    purpose: Receipt.Purpose,
    at: datetime,
    milliseconds: float,
    idempotency: Idempotency | None,
) -> Answer:
    """Gives the answer to send: this one, or for a replay the one that was sent first."""
    request = search.eligible.request

    def save() -> str:
        user, case, session = _parties(request, search.asker, create=purpose is Receipt.Purpose.LIVE)
        receipt = Receipt(
            id=answer.recall_id,
            at=at,
            actor=actor.label,
            purpose=purpose.value,
            user=user,
            case=case,
            session=session,
            exchange_id=request.exchange_id or "",
            query=request.query,
            request=as_json(request.options()),
            learn=request.learn and purpose is not Receipt.Purpose.AUDIT,
            embedder=answer.embedder,
            query_vector=search.query.halves if search.query else None,
            run_id=search.lessons.run_id if search.lessons else None,
            policy=vars(actor.tenant.policy),
            empty_reason=answer.empty_reason or "",
            degraded=answer.degraded,
            renderer=context.VERSION,
            milliseconds=milliseconds,
            salt=new_salt(),
        )
        hits = [
            Hit(
                receipt_id=receipt.id,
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
        sql.insert([receipt])
        sql.insert(hits)
        return str(receipt.id)

    with in_tenant(actor.tenant.id):
        first_id = once(actor, idempotency, save)
        if first_id == str(answer.recall_id):
            return answer
        first = Receipt.objects.filter(id=first_id).first()
        if first is None:
            raise NotFound("This recall was answered, and its receipt has since been erased.", code="erased")
        return answer_of(first)


def _parties(
    request: RecallRequest, asker: Asker, *, create: bool
) -> tuple[EndUser | None, Case | None, Session | None]:
    """An end user's first recall creates them. Any other recall names only those that exist already.

    Otherwise an id that an auditor typed would be stored, even one that has been erased.
    """
    named = (
        (request.user_id, asker.user),
        (request.case_id, asker.case),
        (request.session_id, asker.session),
    )
    if not create or all(ours for theirs, ours in named if theirs):
        return (
            EndUser(id=asker.user, external_id=request.user_id or "") if asker.user else None,
            Case(id=asker.case, external_id=request.case_id or "") if asker.case else None,
            Session(id=asker.session, external_id=request.session_id or "") if asker.session else None,
        )
    address = Address(user_id=request.user_id, case_id=request.case_id)
    parties = Parties.of([address])
    sessions = parties.sessions([(request.session_id, address)] if request.session_id else [])
    return (
        parties.users.get(request.user_id),
        parties.cases.get(request.case_id),
        next(iter(sessions.values()), None),
    )
