"""Answer a recall: resolve the scopes, embed, gather, rank, load the results, and write the receipt."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from recall.digests import receipt_digest
from recall.indexing.serving import restore_from_archive
from recall.models import Case, EndUser, Hit, Receipt, Session
from recall.models.scopes import ScopeKey
from recall.ranking import Miss, Selection
from recall.ranking.scoring import Section
from recall.request import Reach, RecallRequest
from recall.retrieval import context
from recall.retrieval.answers import Answer, EmptyReason, NearMiss, Result
from recall.retrieval.results import CURRENT_RENDERER, RENDERERS, answer_of, results_of
from recall.retrieval.scopes import CallerIds
from recall.retrieval.search import Search, embed_search, resolve_search
from recall.sources.scopes import Owners
from recalld_core.db import sql
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from recalld_core.db.races import retry_if_overtaken
from recalld_core.digests import as_json, new_salt
from recalld_core.errors import NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.timing import stage
from tenants.models import Role, Tenant
from tenants.roles import Actor, ActorKind, Permission

NEAR_MISSES = 5

after_recall: list[Callable[[Answer], None]] = []
"""Other apps add functions here, which are given each new answer to an application."""


@dataclass(frozen=True)
class Recalled:
    """An answer, with the search and the selection that it was made from."""

    answer: Answer
    search: Search
    selection: Selection


def recall(*, actor: Actor, request: RecallRequest, idempotency: Idempotency | None = None) -> Answer:
    """Answer a query from memory, and keep a receipt of what was given."""
    return recall_in_full(actor=actor, request=request, idempotency=idempotency).answer


def recall_in_full(
    *, actor: Actor, request: RecallRequest, idempotency: Idempotency | None = None
) -> Recalled:
    """Make a recall, for a caller that also needs to know how it was ranked."""
    _authorize(actor, request)
    return retry_if_overtaken(lambda: _recall(actor, request, idempotency))


def _recall(actor: Actor, request: RecallRequest, idempotency: Idempotency | None) -> Recalled:
    tenant, purpose = actor.tenant, _purpose(actor, request)
    started, now = time.perf_counter(), timezone.now()

    search = resolve_search(request, tenant=tenant, now=now)
    search = embed_search(search, tenant=tenant)
    with search.backend.transaction(tenant.id):
        with in_tenant(tenant.id, snapshot=True, may_join=True, fixed_plans=True):
            candidates = search.gather()
            selection = search.rank(candidates)
            found, missed = _load_results(selection, request)
        answer = _answer(found, missed, search=search, selection=selection, tenant=tenant)
        with stage("receipt"):
            given = _write_receipt(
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
    if given is answer and purpose is Receipt.Purpose.LIVE:
        for hook in after_recall:
            hook(answer)
    return Recalled(given, search, selection)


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


def _load_results(selection: Selection, request: RecallRequest) -> tuple[list[Result], list[Result]]:
    """Load all that is given, and also the near misses if the request asks for them."""
    misses = [score for score, _ in selection.misses[:NEAR_MISSES]] if request.explain else []
    with stage("results"):
        given = results_of([*selection.hits, *selection.extras], as_of=request.as_of)
        return given, results_of(misses, as_of=request.as_of)


def _answer(
    found: list[Result], missed: Sequence[Result], *, search: Search, selection: Selection, tenant: Tenant
) -> Answer:
    """Fit the results into the request's token budget, and render them as context for a prompt."""
    request, recall_id = search.conditions.request, new_id()
    why_missed = {score.candidate.chunk_id: reason for score, reason in selection.misses[:NEAR_MISSES]}
    results, now = found, search.rules.now
    if found and request.max_tokens is not None:
        # What could harm the user if it were ignored has the first claim on the budget.
        in_order = sorted(found, key=lambda each: each.parts.get("category") != "safety")
        fitting = context.fit(
            in_order,
            recall_id=recall_id,
            now=now,
            max_tokens=request.max_tokens,
            count=search.tokenizer.count,
        )
        results = [each for each in found if each in fitting]
    has_results = any(each.section is Section.RESULT for each in results)
    over_budget = [each for each in found if each.section is Section.RESULT and each not in results]
    near_misses = [
        *(NearMiss(result=result, reason=Miss.OVER_BUDGET) for result in over_budget),
        *(NearMiss(result=result, reason=why_missed[result.chunk_id].published) for result in missed),
    ]
    archived = {hit.candidate.chunk_id for hit in selection.scores if hit.candidate.archived}
    why_empty = EmptyReason.OVER_BUDGET if over_budget else search.why_empty(selection)
    return Answer(
        recall_id=recall_id,
        embedder=tenant.embedder,
        given=results,
        context=RENDERERS[CURRENT_RENDERER].context(results, recall_id=recall_id, now=now),
        empty_reason=None if has_results else why_empty,
        degraded=search.query is None,
        near_misses=near_misses[:NEAR_MISSES] if request.explain else (),
        from_archive={result.source_id for result in results if result.chunk_id in archived},
    )


def _write_receipt(
    answer: Answer,
    *,
    actor: Actor,
    search: Search,
    purpose: Receipt.Purpose,
    at: datetime,
    milliseconds: float,
    idempotency: Idempotency | None,
) -> Answer:
    """Store the receipt and return the answer to send, which for a replayed request is the first answer."""
    request = search.conditions.request

    def save() -> str:
        user, case, session = _owners(request, search.caller, create=purpose is Receipt.Purpose.LIVE)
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
            renderer=CURRENT_RENDERER,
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
            for rank, result in enumerate(answer.given)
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


def _owners(
    request: RecallRequest, caller: CallerIds, *, create: bool
) -> tuple[EndUser | None, Case | None, Session | None]:
    """Return the user, case and session for a receipt. Only an end user's recall creates missing ones.

    Otherwise an id that an auditor typed would be stored, even an id that has been erased.
    """
    named = (
        (request.user_id, caller.user),
        (request.case_id, caller.case),
        (request.session_id, caller.session),
    )
    if not create or all(ours for theirs, ours in named if theirs):
        return (
            EndUser(id=caller.user, external_id=request.user_id or "") if caller.user else None,
            Case(id=caller.case, external_id=request.case_id or "") if caller.case else None,
            Session(id=caller.session, external_id=request.session_id or "") if caller.session else None,
        )
    address = ScopeKey(user_id=request.user_id, case_id=request.case_id)
    owners = Owners.of([address])
    sessions = owners.sessions([(request.session_id, address)] if request.session_id else [])
    return (
        owners.users.get(request.user_id),
        owners.cases.get(request.case_id),
        next(iter(sessions.values()), None),
    )
