"""The daily clean-up of old jobs, idempotency keys and the ledgers of deleted tenants."""

from contextlib import suppress
from datetime import timedelta

from django.utils import timezone
from django_q.models import Task

from recalld_core.db.isolation import in_tenant
from recalld_core.errors import TENANT_REMOVED
from recalld_core.idempotency import forget_old_keys
from recalld_core.models import Job
from tenants.models import DeletedTenant, Tenant
from tenants.tenants import delete_ledgers

FINISHED_JOBS_KEPT_FOR = timedelta(days=90)


def tidy() -> None:
    long_ago = timezone.now() - FINISHED_JOBS_KEPT_FOR
    Job.objects.filter(finished_at__lt=long_ago).delete()
    Task.objects.filter(stopped__lt=long_ago).delete()  # These are the scheduled tasks that failed.
    for tenant_id in Tenant.objects.values_list("id", flat=True):
        with suppress(*TENANT_REMOVED), in_tenant(tenant_id):
            forget_old_keys()
    deleted = DeletedTenant.objects.exclude(id__in=Tenant.objects.values("id"))
    delete_ledgers(list(deleted.values_list("id", flat=True)))
