"""What django-q2 calls."""

import time
from datetime import timedelta

from django.utils import timezone

from tenants import jobs
from tenants.idempotency import forget_old_keys
from tenants.isolation import in_tenant
from tenants.models import Job, Tenant

SHIFT_SECONDS = 10
POLL_SECONDS = 0.1
FINISHED_JOBS_KEPT_FOR = timedelta(days=90)


def work() -> None:
    """Take jobs for a short shift, then hand over to a fresh task if more will soon be due."""
    end = time.monotonic() + SHIFT_SECONDS
    while time.monotonic() < end:
        if jobs.run_next():
            continue
        if not jobs.due_within(jobs.LEASE).exists():
            return
        time.sleep(POLL_SECONDS)
    jobs.wake_a_worker()


def tidy() -> None:
    Job.objects.filter(finished_at__lt=timezone.now() - FINISHED_JOBS_KEPT_FOR).delete()
    for tenant_id in Tenant.objects.values_list("id", flat=True):
        with in_tenant(tenant_id):
            forget_old_keys()
