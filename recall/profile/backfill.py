"""The job that notices facts in turns that are already published. An upgrade and an import queue it."""

from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from recall.embedders import EmbedderError, get_embedder
from recall.indexing import facts
from recall.indexing.backlog import pause_after, seconds_to_wait
from recall.indexing.pipeline import index_facts
from recall.indexing.publish import Stale, publish
from recall.models import Source, Version
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor

TURNS_PER_SLICE = 50


def queue_noticing(*, actor: Actor) -> None:
    if _turns_without_facts().exists():
        jobs.enqueue(actor=actor, kind="notice_facts", priority=Job.Priority.BULK)


def run_slice(job: Job) -> jobs.Again | None:
    tenant = Tenant.objects.get(id=job.tenant_id)
    with in_tenant(tenant.id):
        remaining = _turns_without_facts().filter(id__gt=job.params.get("after", UUID(int=0)))
        turns = list(remaining.order_by("id").defer("turn", "metadata")[:TURNS_PER_SLICE])
    if not turns:
        return None
    try:
        embedder = get_embedder(tenant.embedder)
    except EmbedderError as error:
        return pause_after(job, error, advanced=False)
    noticed, new_facts = index_facts(turns, tenant=tenant, embedder=embedder, seconds=seconds_to_wait(job))
    if noticed.delayed:
        return pause_after(job, next(iter(noticed.delayed.values())), advanced=False)
    try:
        with in_tenant(tenant.id):
            if stored := facts.store(noticed, locking=[turn.source_id for turn in turns], tenant=tenant):
                publish([each for each in new_facts if each.version.id in stored], tenant=tenant)
    except Stale:
        return jobs.Again()
    job.params["after"] = str(turns[-1].id)
    return pause_after(job, None, advanced=True)


def _turns_without_facts() -> QuerySet[Version]:
    has_facts = Exists(Source.objects.filter(noticed_in=OuterRef("source_id"), provenance__isnull=True))
    return Version.objects.filter(
        Version.CURRENT, ~has_facts, role__in=facts.SPEAKING_ROLES, indexed=True, scope__user__isnull=False
    )
