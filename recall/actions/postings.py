"""Writing passages' keyword terms, and writing them again in another language."""

from collections import Counter
from collections.abc import Hashable, Mapping

from recall import keywords
from recall.actions.locking import lock_sources
from recall.embedders import PassageText
from recall.models import Passage, Posting
from recalld_core.db.isolation import in_tenant
from recalld_core.db.sql import insert_rows
from recalld_core.jobs import Again
from recalld_core.models import Job
from tenants.models import Tenant

SLICE_PASSAGES = 200


def add_postings(passages: Mapping[Passage, Counter[str]]) -> None:
    insert_rows(
        Posting,
        ("scope_id", "term", "passage_id", "count", "length", "live"),
        (row for passage, terms in passages.items() for row in _postings(passage, terms)),
    )


def _postings(passage: Passage, terms: Counter[str]) -> list[tuple[Hashable, ...]]:
    # As text, since every value is hashed twice on its way, and a UUID's hash is a call into Python.
    scope_id, passage_id = passage.scope_id.hex, passage.id.hex
    return [
        (scope_id, term, passage_id, count, passage.length, passage.live) for term, count in terms.items()
    ]


def rebuild_slice(job: Job) -> Again | None:
    """Rebuild the next passages by id, deprecated ones too."""
    tenant_id, after = job.tenant_id, job.params.get("after")
    with in_tenant(tenant_id):
        remaining = Passage.objects.filter(id__gt=after) if after else Passage.objects.all()
        sources = dict(remaining.order_by("id").values_list("id", "source_id")[:SLICE_PASSAGES])
        lock_sources(sources.values())
        # Read under the locks, so that a slower job for an earlier language cannot have the last word.
        language = Tenant.objects.get(id=tenant_id).policy.language
        terms = {
            passage: keywords.terms(PassageText(passage.text, passage.speaker).spoken, language=language)
            for passage in Passage.objects.filter(id__in=sources)
        }
        for passage, counts in terms.items():
            passage.length = counts.total()
        Passage.objects.bulk_update(terms, ["length"])
        Posting.objects.filter(passage_id__in=sources).delete()
        add_postings(terms)
    job.counts["passages"] = job.counts.get("passages", 0) + len(terms)
    if len(sources) < SLICE_PASSAGES:
        return None
    job.params["after"] = str(max(sources))
    return Again()
