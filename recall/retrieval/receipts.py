"""Store the receipt of a recall, which must be durable before the answer is sent."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import IntegrityError
from django.db.models import Exists, OuterRef
from psycopg.types.json import Jsonb

from recall.digests import digest_of_receipt
from recall.models import Hit, Receipt, Version
from recall.models.scopes import ScopeKey
from recall.request import RecallRequest
from recall.retrieval.answers import Answer
from recall.retrieval.cache import INVALIDATED_AT
from recall.retrieval.chunks import read_chunks
from recall.retrieval.results import CURRENT_RENDERER, answer_of, answers_of, hits_of
from recall.retrieval.scopes import CallerIds
from recall.retrieval.search import Search
from recall.retrieval.staleness import replaced_chunks
from recall.sources.scopes import Owners
from recalld_core.db import sql
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from recalld_core.digests import as_json, new_salt
from recalld_core.errors import NotFound
from recalld_core.idempotency import Idempotency, claim, earlier_result
from tenants.roles import Actor


def write_receipt(
    answer: Answer,
    *,
    actor: Actor,
    search: Search,
    purpose: Receipt.Purpose,
    at: datetime,
    milliseconds: float,
    idempotency: Idempotency | None,
) -> Answer:
    """Store the receipt and return the answer to send, which for a replayed request is the first answer.

    If anything was erased while the recall ran, the answer is read again, so that it holds none of that.
    """
    request = search.conditions.request
    receipt = {
        "id": answer.recall_id,
        "at": at,
        "actor": actor.label,
        "purpose": purpose.value,
        "exchange_id": request.exchange_id or "",
        "query": request.query,
        "request": as_json(request.options()),
        "learn": request.learn and purpose is not Receipt.Purpose.AUDIT,
        "embedder": answer.embedder,
        "query_vector": search.query.halves if search.query else None,
        "run_id": search.lessons.run_id if search.lessons else None,
        "policy": vars(actor.tenant.policy),
        "empty_reason": str(answer.empty_reason or ""),
        "degraded": answer.degraded,
        "renderer": CURRENT_RENDERER,
        "milliseconds": milliseconds,
        "salt": new_salt(),
    }

    def save(caller: CallerIds) -> object:
        first = [claim(actor, idempotency, str(answer.recall_id))] if idempotency else []
        insertions = _insertions(receipt, answer, request, caller)
        check = sql.Bindings().statement(f"SELECT {INVALIDATED_AT}")
        # The count of tokens is one row for the whole tenant, so its lock is taken last.
        *_, [(invalidated_at,)] = sql.run([*first, *insertions, *search.token_count, check], writes=True)
        return invalidated_at

    try:
        # Only a live recall creates owners, or an erased id that an auditor typed would be stored.
        if purpose is Receipt.Purpose.LIVE and _names_a_newcomer(request, search.caller):
            with in_tenant(actor.tenant.id):
                invalidated_at = save(_create_owners(request))
        else:
            invalidated_at = save(search.caller)
    except IntegrityError:
        with in_tenant(actor.tenant.id):
            if not (first_id := idempotency and earlier_result(actor, idempotency)):
                raise
            sql.run(search.token_count)
            return _answer_again(first_id)
    if invalidated_at == search.changes.invalidated_at:
        return answer
    with in_tenant(actor.tenant.id):
        kept = read_chunks([each.result.chunk_id for each in answer.near_misses])
        near_misses = [each for each in answer.near_misses if each.result.chunk_id in kept]
        return replace(_answer_again(str(answer.recall_id)), near_misses=near_misses)


def _insertions(
    receipt: dict[str, Any], answer: Answer, request: RecallRequest, caller: CallerIds
) -> list[sql.Statement]:
    hits = [
        {
            "rank": rank,
            "chunk_id": result.chunk_id,
            "version_id": result.version_id,
            "source_id": result.source_id,
            "similarity": result.similarity,
            "score": result.score,
            "parts": result.parts,
            "basis": str(result.basis or ""),
        }
        for rank, result in enumerate(answer.given)
    ]
    owners = {"user_id": caller.user, "case_id": caller.case, "session_id": caller.session}
    named = {name: ours and getattr(request, name) for name, ours in owners.items()}
    stored = {**receipt, **owners, "digest": digest_of_receipt({**receipt, **named}, hits)}
    stored |= {name: Jsonb(receipt[name]) for name in ("request", "policy")}
    rows = [{**hit, "id": new_id(), "receipt_id": answer.recall_id} for hit in hits]
    return [sql.insertion(Receipt, [stored]), *([sql.json_insertion(Hit, rows)] if rows else [])]


def _names_a_newcomer(request: RecallRequest, caller: CallerIds) -> bool:
    named = (
        (request.user_id, caller.user),
        (request.case_id, caller.case),
        (request.session_id, caller.session),
    )
    return not all(ours for theirs, ours in named if theirs)


def _create_owners(request: RecallRequest) -> CallerIds:
    address = ScopeKey(user_id=request.user_id, case_id=request.case_id)
    owners = Owners.of([address])
    sessions = owners.sessions([(request.session_id, address)] if request.session_id else [])
    rows = (
        owners.users.get(request.user_id),
        owners.cases.get(request.case_id),
        next(iter(sessions.values()), None),
    )
    user, case, session = (row.id if row else None for row in rows)
    return CallerIds(user=user, case=case, session=session)


def _answer_again(recall_id: str) -> Answer:
    """Return the first answer without the text that has since been withdrawn, forgotten or moved."""
    first = Receipt.objects.filter(id=recall_id).first()
    if first is None:
        raise NotFound("This recall was answered, and its receipt has since been erased.", code="erased")
    if first.request.get("as_of"):  # A recall of the past shows withdrawn text anyway.
        return answer_of(first)
    hits = hits_of([first])[first.id]
    gone = _gone_since(first.at, hits)
    return answers_of([first], {first.id: [hit for hit in hits if hit.chunk_id not in gone]})[0]


def _gone_since(at: datetime, hits: Sequence[Hit]) -> set[UUID]:
    """Return the chunks that have been taken out of recall and are not back. A new edition takes none out."""
    ended = Version.objects.filter(source__in=[hit.source_id for hit in hits], valid_until__gt=at)
    successor = Version.objects.filter(
        source=OuterRef("source"), scope=OuterRef("scope"), valid_from=OuterRef("valid_until")
    )
    interrupted = set(ended.filter(~Exists(successor)).values_list("source_id", flat=True))
    return replaced_chunks([hit.chunk_id for hit in hits if hit.source_id in interrupted])
