"""Register this app's kind of job, and define its scheduled functions."""

from contextlib import suppress

from integrations.feeds import passes
from integrations.feeds.manage import queue_due_passes
from integrations.web import forget_old_visits
from integrations.webhooks.manage import forget_old_deliveries
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import TENANT_REMOVED
from recalld_core.jobs import JobKind
from tenants.models import Tenant
from tenants.roles import Actor


def fetch_due_feeds() -> None:
    for tenant in Tenant.objects.all():
        with suppress(*TENANT_REMOVED):
            queue_due_passes(actor=Actor.system(tenant))


def tidy() -> None:
    forget_old_visits()
    for tenant_id in Tenant.objects.values_list("id", flat=True):
        with suppress(*TENANT_REMOVED), in_tenant(tenant_id):
            forget_old_deliveries()


jobs.register(JobKind(name="feed", run_slice=passes.run_slice, give_up=passes.give_up, kept=False))
