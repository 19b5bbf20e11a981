"""Searches that only the screens make. They tell nobody anything, so they leave no receipt."""

from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from recall.models import Scope
from recall.ranking import Miss, Score
from recall.request import RecallRequest
from recall.retrieval.answers import Result
from recall.retrieval.results import results_of
from recall.retrieval.search import Search, prepare_search
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor, Permission


@dataclass(frozen=True)
class Candidate:
    result: Result
    miss: Miss | None
    """None for one that a recall would return."""


def every_audience(actor: Actor) -> tuple[str, ...]:
    with in_tenant(actor.tenant.id):
        return tuple(Scope.objects.exclude(audience="").values_list("audience", flat=True).distinct())


def candidates(*, actor: Actor, request: RecallRequest) -> tuple[Search, list[Candidate]]:
    """All that was scored: the hits, and then the rest, best first."""
    actor.require(Permission.WHOLE_TENANT)
    search = prepare_search(request, tenant=actor.tenant, now=timezone.now())
    with in_tenant(actor.tenant.id, snapshot=True):
        selection = search.run()
        scores: list[tuple[Score, Any]] = [*((hit, None) for hit in selection.hits), *selection.misses]
        results = results_of([score for score, _ in scores], as_of=request.as_of)
    misses = {score.candidate.chunk_id: miss for score, miss in scores}
    return search, [Candidate(result, misses[result.chunk_id]) for result in results]
