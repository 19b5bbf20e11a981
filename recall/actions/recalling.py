"""A recall: embed the query, search one snapshot, leave a receipt."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from uuid import UUID

from django.utils import timezone

from recall import context
from recall.actions.archiving import restore_from_archive
from recall.actions.receipts import leave_receipt
from recall.chunking import Tokenizer
from recall.embedders import EmbedderError, get_embedder
from recall.embedders.tokens import EstimatingTokenizer
from recall.models import Receipt
from recall.queries.results import results_of
from recall.ranking import Miss, Score
from recall.request import Reach, RecallRequest
from recall.results import Answer, EmptyReason, NearMiss, Result
from recall.search.memory import Search, prepare_search
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from recalld_core.idempotency import Idempotency
from recalld_core.timing import stage
from tenants.models import Role, Tenant
from tenants.roles import Actor, ActorKind, Permission

NEAR_MISSES = 5


def recall(*, actor: Actor, request: RecallRequest, idempotency: Idempotency | None = None) -> Answer:
    _authorize(actor, request)
    purpose = _purpose(actor, request)
    started, now = time.perf_counter(), timezone.now()
    search = prepare_search(request, tenant=actor.tenant, now=now)
    # A copy needs no snapshot, so one transaction can both read the results and write the receipt.
    with in_tenant(actor.tenant.id, fixed_plans=True) if search.copy else nullcontext():
        answer = _answer(search, request, tenant=actor.tenant, recall_id=new_id())
        with stage("receipt"):
            given = leave_receipt(
                answer,
                actor=actor,
                search=search,
                purpose=purpose,
                at=now,
                milliseconds=1000 * (time.perf_counter() - started),
                idempotency=idempotency,
            )
    if answer.from_archive and given is answer and request.learn and purpose is Receipt.Purpose.LIVE:
        restore_from_archive(answer.from_archive, actor=actor)
    return given


def _authorize(actor: Actor, request: RecallRequest) -> None:
    actor.require(Permission.RECALL)
    actor.require_audiences(request.audiences, field="audiences")
    if request.scope is Reach.TENANT:
        actor.require(Permission.WHOLE_TENANT)
    if request.as_of:
        actor.require(Permission.HISTORY)


def _purpose(actor: Actor, request: RecallRequest) -> Receipt.Purpose:
    if actor.role is Role.AUDITOR or request.as_of:
        return Receipt.Purpose.AUDIT
    return Receipt.Purpose.LIVE if actor.kind is ActorKind.KEY else Receipt.Purpose.STAFF


def _answer(search: Search, request: RecallRequest, *, tenant: Tenant, recall_id: UUID) -> Answer:
    with in_tenant(tenant.id, snapshot=True, fixed_plans=True):
        selection = search.run()
        found = _results(selection.hits, request)
        misses = selection.misses[:NEAR_MISSES] if request.explain else []
        why_missed = {score.candidate.chunk_id: reason for score, reason in misses}
        missed = _results([score for score, _ in misses], request)

    results = found
    if found and request.max_tokens is not None:
        count = _tokenizer(tenant).count
        results = context.fit(found, recall_id=recall_id, max_tokens=request.max_tokens, count=count)
    near_misses = [
        *(NearMiss(result=result, reason=Miss.OVER_BUDGET) for result in found if result not in results),
        *(NearMiss(result=result, reason=why_missed[result.chunk_id]) for result in missed),
    ]
    archived = {hit.candidate.chunk_id for hit in selection.hits if hit.candidate.archived}
    why_empty = EmptyReason.OVER_BUDGET if found else search.why_empty(selection)
    return Answer(
        recall_id=recall_id,
        embedder=tenant.embedder,
        results=results,
        context=context.render(results, recall_id=recall_id),
        empty_reason=None if results else why_empty,
        degraded=search.query is None,
        near_misses=near_misses[:NEAR_MISSES] if request.explain else (),
        from_archive={result.source_id for result in results if result.chunk_id in archived},
    )


def _tokenizer(tenant: Tenant) -> Tokenizer:
    try:
        return get_embedder(tenant.embedder).tokenizer
    except EmbedderError:
        return EstimatingTokenizer()


def _results(scores: Sequence[Score], request: RecallRequest) -> list[Result]:
    with stage("results"):
        return results_of(scores, as_of=request.as_of) if scores else []
