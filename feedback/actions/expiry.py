"""The expiry job."""

from django.utils import timezone

from feedback.actions.erasing import lock_learning
from feedback.queries.expiry import unused
from recall.indexing.serving import archive, lock_sources
from recalld_core.db.isolation import in_tenant
from recalld_core.jobs import Again
from recalld_core.models import Job
from tenants.roles import Actor

PASSAGES_A_SLICE = 1_000


def run_slice(job: Job) -> Again | None:
    with in_tenant(job.tenant_id):
        lock_learning()  # a hold is placed under it too
        due = unused(at=timezone.now(), policy=job.tenant.policy).only("source_id")
        ahead = due.filter(id__gt=job.params["after"]) if "after" in job.params else due
        found = list(ahead[:PASSAGES_A_SLICE])
        lock_sources({passage.source_id for passage in found})
        # Again under the locks: a source may just have been pinned, changed or erased.
        passages = list(due.filter(id__in=[passage.id for passage in found]))
        sources = archive(passages, actor=Actor.system(job.tenant)) if passages else 0
    done = {"passages": len(passages), "sources": sources}
    job.counts = {name: job.counts.get(name, 0) + number for name, number in done.items()}
    if len(found) < PASSAGES_A_SLICE:
        return None
    job.params["after"] = str(found[-1].id)
    return Again()
