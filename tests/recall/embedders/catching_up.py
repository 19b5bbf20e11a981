import time

import pytest
from django.utils import timezone

from recalld_core import jobs


def catch_up(tenant, *, kinds=("index", "reembed")):
    """Run the tenant's jobs of these kinds to their end, as if every pause were over."""
    unfinished = tenant.jobs.filter(finished_at=None, kind__in=kinds)
    for _ in range(500):
        if not unfinished.update(run_after=timezone.now()):
            return
        jobs.run_next(tenant=tenant)
        if unfinished.exclude(error="").exists():
            time.sleep(0.02)  # the breaker's probe goes by the real clock
    pytest.fail("The jobs never finished.")
