from uuid import UUID

from django.db.models import QuerySet

from recalld_core.errors import NotFound
from recalld_core.models import Job
from tenants.roles import Actor, Permission


def list_jobs(*, actor: Actor, **wanted: str) -> QuerySet[Job]:
    """Newest first. `wanted` can give a `kind` and a `status`."""
    actor.require(Permission.MANAGE)
    return Job.objects.filter(tenant=actor.tenant, **wanted).order_by("-id")


def get_job(*, actor: Actor, job_id: UUID) -> Job:
    job = list_jobs(actor=actor).filter(id=job_id).first()
    if job is None:
        raise NotFound("There is no such job.")
    return job
