"""A recall: embed the query, search one snapshot, leave a receipt."""

import time
from datetime import datetime, timedelta

from django.utils import timezone

from recall import context
from recall.actions.receipts import leave_receipt
from recall.embedders import Embedder, Vectors, get_embedder
from recall.models import Receipt
from recall.queries.results import results_of
from recall.request import Reach, RecallRequest
from recall.results import Answer, EmptyReason, Result
from recall.search.cosine import rank
from recall.search.eligible import Eligible
from recall.search.nearest import nearest
from tenants.idempotency import Idempotency
from tenants.isolation import in_tenant
from tenants.models import Role, new_id
from tenants.policy import Policy
from tenants.roles import Actor, Permission

CANDIDATES = 50


def recall(*, actor: Actor, request: RecallRequest, idempotency: Idempotency | None = None) -> Answer:
    _authorize(actor, request)
    started, now, recall_id = time.perf_counter(), timezone.now(), new_id()
    embedder = get_embedder(actor.tenant.embedder)
    vector = embedder.embed_query(request.query)
    with in_tenant(actor.tenant.id, snapshot=True):
        results, empty_reason = _search(
            request, vector, embedder=embedder, policy=actor.tenant.policy, now=now
        )
    if results and request.max_tokens is not None:
        results = context.fit(
            results, recall_id=recall_id, max_tokens=request.max_tokens, count=embedder.tokenizer.count
        )
        empty_reason = None if results else EmptyReason.OVER_BUDGET
    answer = Answer(
        recall_id=recall_id,
        embedder=actor.tenant.embedder,
        results=results,
        context=context.render(results, recall_id=recall_id),
        empty_reason=empty_reason,
        degraded=False,
    )
    return leave_receipt(
        answer,
        actor=actor,
        request=request,
        purpose=_purpose(actor, request),
        query_vector=vector,
        at=now,
        milliseconds=1000 * (time.perf_counter() - started),
        idempotency=idempotency,
    )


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
    return Receipt.Purpose.STAFF if actor.is_member else Receipt.Purpose.LIVE


def _search(
    request: RecallRequest, vector: Vectors, *, embedder: Embedder, policy: Policy, now: datetime
) -> tuple[list[Result], EmptyReason | None]:
    top_k = request.top_k or policy.top_k
    eligible = Eligible.of(request, now=now)
    candidates = nearest(eligible, embedder_id=embedder.id, query=vector, limit=top_k + CANDIDATES)
    if not candidates:
        return [], EmptyReason.NO_MEMORY
    threshold = policy.threshold if request.threshold is None else request.threshold
    if threshold is not None:
        candidates = [candidate for candidate in candidates if candidate.similarity >= threshold]
        if not candidates:
            return [], EmptyReason.BELOW_THRESHOLD
    elif max(c.similarity for c in candidates) < (embedder.floor if policy.floor is None else policy.floor):
        return [], EmptyReason.BELOW_FLOOR
    ranked = rank(
        candidates,
        now=eligible.at,
        recent=timedelta(days=policy.recency_days),
        penalty=policy.recency_penalty,
    )
    return results_of(ranked[:top_k], as_of=request.as_of), None
