"""What django-q2 calls."""

import faulthandler
import time
from contextlib import suppress
from datetime import timedelta

from django.utils import timezone
from django_q.models import Task

from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import TENANT_REMOVED
from recalld_core.idempotency import forget_old_keys
from recalld_core.models import Job
from tenants.models import Tenant

SHIFT_SECONDS = 10
POLL_SECONDS = 0.1
FINISHED_JOBS_KEPT_FOR = timedelta(days=90)


def work() -> None:
    """Take jobs for a short shift, then hand over to a fresh task if more will soon be due."""
    end = time.monotonic() + SHIFT_SECONDS
    while time.monotonic() < end:
        if job := jobs.claim():
            _run_unless_hung(job)
        elif jobs.due_within(jobs.LEASE).exists():
            time.sleep(POLL_SECONDS)
        else:
            return
    jobs.wake_a_worker()


def _run_unless_hung(job: Job) -> None:
    """A hung slice would keep its lease for ever. This watchdog works in native code too, and says where."""
    faulthandler.dump_traceback_later(jobs.kind_of(job).hung_after.total_seconds(), exit=True)
    try:
        jobs.run_claimed(job)
    finally:
        faulthandler.cancel_dump_traceback_later()


def tidy() -> None:
    long_ago = timezone.now() - FINISHED_JOBS_KEPT_FOR
    Job.objects.filter(finished_at__lt=long_ago).delete()
    Task.objects.filter(stopped__lt=long_ago).delete()  # django-q2 keeps every task that failed
    for tenant_id in Tenant.objects.values_list("id", flat=True):
        with suppress(*TENANT_REMOVED), in_tenant(tenant_id):
            forget_old_keys()
