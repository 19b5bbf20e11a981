"""Change a tenant's settings, and rebuild its keyword postings when the language changes."""

from collections.abc import Mapping
from typing import Any

from recall import keywords
from recall.embedders import PassageText
from recall.indexing.publish import add_postings
from recall.indexing.serving import lock_sources
from recall.models import Passage, Posting
from recalld_core import jobs, ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.jobs import Again
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor
from tenants.tenants import change_policy

SLICE_PASSAGES = 200


def change_settings(*, actor: Actor, changes: Mapping[str, Any]) -> Tenant:
    """Apply the changes.

    A new language queues a job, and until that ends older text matches keywords less well.
    """
    with in_tenant(actor.tenant.id):
        before = Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant.id).policy
        tenant = change_policy(actor=actor, changes=changes)
        if tenant.policy.language != before.language:
            jobs.enqueue(actor=actor, kind="keywords")
    return tenant


def rebuild_slice(job: Job) -> Again | None:
    """Rebuild the postings of the next passages by id, including passages that are no longer live."""
    tenant_id, after = job.tenant_id, job.params.get("after")
    with in_tenant(tenant_id):
        remaining = Passage.objects.filter(id__gt=after) if after else Passage.objects.all()
        sources = dict(remaining.order_by("id").values_list("id", "source_id")[:SLICE_PASSAGES])
        lock_sources(sources.values())
        # The language is read under the locks, so that a slower job for an earlier language cannot overwrite
        # this.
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
        if len(sources) < SLICE_PASSAGES:
            with ledger.new_page() as page:
                page.append(ledger.Action.KEYWORDS_REBUILT, actor=job.actor, language=language)
    job.counts["passages"] = job.counts.get("passages", 0) + len(terms)
    if len(sources) < SLICE_PASSAGES:
        return None
    job.params["after"] = str(max(sources))
    return Again()
