"""Asking for scoring and expiry, now or by the clock."""

from contextlib import suppress

from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import TENANT_REMOVED
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor, Permission


def request_scoring(*, actor: Actor) -> Job:
    return _request("scoring", actor=actor)


def request_expiry(*, actor: Actor) -> Job:
    return _request("expiry", actor=actor)


def _request(kind: str, *, actor: Actor) -> Job:
    actor.require(Permission.MANAGE)
    return jobs.enqueue(actor=actor, kind=kind)


def request_for_every_tenant(kind: str) -> None:
    """A tenant whose last such job has not even begun needs no second one: that one will cover it all."""
    waiting = Job.objects.filter(kind=kind, status=Job.Status.QUEUED).values("tenant")
    for tenant in Tenant.objects.exclude(id__in=waiting):
        with suppress(*TENANT_REMOVED), in_tenant(tenant.id):
            _request(kind, actor=Actor.system(tenant))
