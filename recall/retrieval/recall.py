"""Answer a recall: resolve the scopes, embed, gather, rank, load the results, and write the receipt."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from django.utils import timezone

from recall.indexing.serving import restore_from_archive
from recall.models import Receipt
from recall.ranking import Miss, Selection
from recall.ranking.scoring import Section
from recall.request import Reach, RecallRequest
from recall.retrieval import chats, context
from recall.retrieval.answers import Answer, EmptyReason, NearMiss, Result
from recall.retrieval.head_start import HeadStart
from recall.retrieval.receipts import write_receipt
from recall.retrieval.results import CURRENT_RENDERER, RENDERERS, results_of
from recall.retrieval.search import Search, embed_search, resolve_search
from recalld_core.db.isolation import autocommit_in_tenant
from recalld_core.db.models import new_id
from recalld_core.db.races import retry_if_overtaken
from recalld_core.idempotency import Idempotency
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

    with autocommit_in_tenant(tenant.id):
        head_start = HeadStart(request, tenant=tenant)
        search = resolve_search(request, tenant=tenant, now=now).begun()
        search = embed_search(search, tenant=tenant, head_start=head_start)
        with search.backend.reading(tenant.id):
            selection = search.run()
            found, missed = _load_results(selection, search)
        answer = _answer(found, missed, search=search, selection=selection, tenant=tenant)
        with stage("receipt"):
            given = write_receipt(
                answer,
                actor=actor,
                search=search,
                purpose=purpose,
                at=now,
                milliseconds=1000 * (time.perf_counter() - started),
                idempotency=idempotency,
            )
    if given.recall_id == answer.recall_id and purpose is Receipt.Purpose.LIVE:  # It is not a replay.
        if answer.from_archive and request.learn:
            restore_from_archive(answer.from_archive, actor=actor)
        chats.note_recall(search, tenant=tenant)
        for hook in after_recall:
            hook(given)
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


def _load_results(selection: Selection, search: Search) -> tuple[list[Result], list[Result]]:
    """Load all that is given, and also the near misses if the request asks for them."""
    request = search.conditions.request
    misses = [score for score, _ in selection.misses[:NEAR_MISSES]] if request.explain else []
    with stage("results"):
        given = [*selection.hits, *selection.extras]
        cached = search.backend.cached_chunks([each.candidate.passage_id for each in (*given, *misses)])
        bases = None if request.as_of else search.bases
        load = partial(results_of, as_of=request.as_of, bases=bases, cached=cached)
        return load(given), load(misses)


def _answer(
    found: list[Result], missed: Sequence[Result], *, search: Search, selection: Selection, tenant: Tenant
) -> Answer:
    """Fit the results into the request's token budget, and render them as context for a prompt."""
    request, recall_id = search.conditions.request, new_id()
    why_missed = {score.candidate.chunk_id: reason for score, reason in selection.misses[:NEAR_MISSES]}
    results, over_budget, now = found, [], search.rules.now
    if found and request.max_tokens is not None:
        # What could harm the user if it were ignored has the first claim on the budget.
        in_order = sorted(found, key=lambda each: each.parts.get("category") != "safety")
        fitting = context.fit(
            in_order,
            now=now,
            max_tokens=request.max_tokens,
            count=search.tokenizer.count,
        )
        results = [each for each in found if each in fitting]
        over_budget = [each for each in found if each.section is Section.RESULT and each not in fitting]
    has_results = any(each.section is Section.RESULT for each in results)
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
