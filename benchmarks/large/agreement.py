"""How much of exact search's best ten a large scope's search finds. Both run in this process."""

import json
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import click
from django.utils import timezone

from benchmarks.large.corpus import Bench, questions
from benchmarks.speed.timing import TOP_K, report
from recall.request import RecallRequest
from recall.retrieval.backends.ann.backend import AnnBackend
from recall.retrieval.backends.exact import ExactBackend, read_corpus_stats
from recall.retrieval.search import Search, prepare_search
from recalld_core.db.isolation import in_tenant
from tenants.models import Tenant

Asked = Mapping[str, Any]
"""The fields of a recall."""
Best = dict[str, list[str]]
"""The best passages as a recall ranks them, and by meaning alone."""

FILTERS_TRIED = 10


def measure(bench: Bench, *, queries: int) -> None:
    """Exact search takes seconds at a million, so its answers are kept for the next run."""
    tenant, asked = Tenant.objects.get(name="large"), questions(bench.data, queries)
    filtered = [{"query": query, "filters": {"team": n % FILTERS_TRIED}} for n, query in enumerate(asked)]
    kept_in = bench.folder / "exact.json"
    exact = json.loads(kept_in.read_text()) if kept_in.exists() else {}
    compare("No filter", tenant, [{"query": query} for query in asked], exact=exact)
    compare("A filter that keeps 1%", tenant, filtered, exact=exact)
    kept_in.write_text(json.dumps(exact))


def compare(what: str, tenant: Tenant, asked: Sequence[Asked], *, exact: dict[str, Best]) -> None:
    """It adds to the `exact` answers those that are missing."""
    listings: dict[str, ExactBackend] = {}
    shares = defaultdict(list)
    for fields in asked:
        request = RecallRequest(**fields, top_k=TOP_K, threshold=-1)
        search, key = prepare_search(request, tenant=tenant, now=timezone.now()), json.dumps(fields)
        large = search.backend.large if isinstance(search.backend, AnnBackend) else ()
        if not any(scope.vectors_indexed for scope in large):
            raise click.ClickException("There is no index, so exact search would be compared with itself.")
        if key not in exact:
            exact[key] = _best(_exact(search, tenant, listings), tenant)
        for order, found in _best(search, tenant).items():
            shares[order].append(len({*found} & {*exact[key][order]}) / TOP_K)
    for order, each in shares.items():
        error = statistics.stdev(each) / len(each) ** 0.5
        report(
            f"{what}, {order}", f"{statistics.fmean(each):.3f} ± {error:.3f} of exact search's best {TOP_K}"
        )


def _exact(search: Search, tenant: Tenant, listings: dict[str, ExactBackend]) -> Search:
    """The same search as if no scope were large. Each filter is worked out only once."""
    key = json.dumps(search.conditions.request.filters)
    if key not in listings:
        with in_tenant(tenant.id):
            conditions = search.conditions.listed()
            listings[key] = ExactBackend(conditions, read_corpus_stats(conditions))
    return replace(search, conditions=listings[key].conditions, backend=listings[key])


def _best(search: Search, tenant: Tenant) -> Best:
    with in_tenant(tenant.id, snapshot=True, fixed_plans=isinstance(search.backend, AnnBackend)):
        selection = search.run()
    scored = [*selection.hits, *(score for score, _ in selection.misses)]
    nearest = sorted(scored, key=lambda score: -(score.candidate.similarity or 0))
    return {
        order: [str(score.candidate.passage_id) for score in scores[:TOP_K]]
        for order, scores in (("as ranked", selection.hits), ("by meaning", nearest))
    }
