"""Run the searches that only the screens make, and explain why a search dropped a source.

These searches give no context to an application, so they leave no receipt.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from recall.models import Scope, Version
from recall.models.sources import latest_versions
from recall.ranking import Miss, Score
from recall.request import RecallRequest
from recall.retrieval.answers import Result
from recall.retrieval.conditions import SearchConditions, is_eligible
from recall.retrieval.results import results_of
from recall.retrieval.search import Search, prepare_search
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor, Permission


@dataclass(frozen=True)
class Candidate:
    result: Result
    miss: Miss | None
    """This says why the candidate was dropped. It is None if a recall would return the candidate."""


def every_audience(actor: Actor) -> tuple[str, ...]:
    with in_tenant(actor.tenant.id):
        return tuple(Scope.objects.exclude(audience="").values_list("audience", flat=True).distinct())


def candidates(*, actor: Actor, request: RecallRequest) -> tuple[Search, list[Candidate]]:
    """Run a search, and return it with every scored candidate: the hits and then the rest, best first."""
    actor.require(Permission.WHOLE_TENANT)
    search = prepare_search(request, tenant=actor.tenant, now=timezone.now())
    with in_tenant(actor.tenant.id, snapshot=True):
        selection = search.run()
        scores: list[tuple[Score, Any]] = [*((hit, None) for hit in selection.hits), *selection.misses]
        results = results_of([score for score, _ in scores], as_of=request.as_of)
    misses = {score.candidate.chunk_id: miss for score, miss in scores}
    return search, [Candidate(result, misses[result.chunk_id]) for result in results]


MAX_TRACED = 5


@dataclass(frozen=True)
class Trace:
    source: Version
    stage: str
    reason: str


def trace(name: str, *, search: Search, found: Sequence[Candidate]) -> list[Trace]:
    """Explain what the search did with each source that has this title or id. Call it inside `in_tenant`."""
    named = Q(external_id=name) | Q(title__iexact=name)
    with suppress(ValueError):
        named = Q(source_id=UUID(name)) | Q(external_id=name)
    sources = latest_versions().filter(named).defer("text").order_by("-source_id")[:MAX_TRACED]
    return [
        Trace(source, *_scored(source, search, found) or _unscored(source, search.conditions))
        for source in sources
    ]


def _scored(source: Version, search: Search, found: Sequence[Candidate]) -> tuple[str, str] | None:
    places = (place for place, each in enumerate(found) if each.result.source_id == source.source_id)
    if (place := next(places, None)) is None:
        return None
    result, rules = found[place].result, search.rules
    match found[place].miss:
        case None:
            return "returned", f"It came in place {place + 1}."
        case Miss.BELOW_FLOOR:
            return "floor", f"It does not match well enough to reach the floor, {rules.floor:.2f}."
        case Miss.OUTDATED:
            return "basis", "It is an answer that rests on a passage which has since changed."
        case Miss.BELOW_THRESHOLD:
            return "threshold", f"Its similarity is under the threshold, {rules.threshold:.2f}."
    return "ranking", f"It scored {result.score:.2f}, in place {place + 1}, and {rules.top_k} are returned."


def _unscored(source: Version, conditions: SearchConditions) -> tuple[str, str]:
    at = conditions.at
    valid = (
        source.source.versions.filter(valid_from__lte=at).exclude(valid_until__lte=at).defer("text").first()
    )
    if valid is None:
        state = source.source.state if source.status == Version.Status.READY else source.status
        return (
            "validity",
            "No version of it was in use then." if conditions.request.as_of else f"It is {state}.",
        )
    if valid.scope_id not in conditions.scope_ids:
        whose = ", ".join(
            f"{name.removesuffix('_id')} {value}"
            for name, value in vars(valid.scope.address).items()
            if value
        )
        return "scope", f"It is {f'for {whose}' if whose else 'shared'}, which this recall does not see."
    if valid.expires_at and valid.expires_at <= at:
        return "validity", "It is past its expiry date."
    if not valid.chunk_count:
        return "indexing", "It is stored, but has no chunks."
    if is_eligible(source.source_id, conditions):
        return "search", "It could be returned, but was not among the nearest by meaning or by keywords."
    if is_eligible(
        source.source_id, replace(conditions, request=replace(conditions.request, include_archived=True))
    ):
        return "archive", "It is archived for lack of use. Tick “Include archived” to search it."
    return "filters", "It does not pass the filters on collection, kind or metadata."
