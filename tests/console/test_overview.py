"""What the overview says of the service itself."""

from datetime import timedelta

import pytest
from django.utils import timezone
from django_q.models import Schedule

from memory_project import schedules


@pytest.fixture
def scheduled():
    schedules.install()
    yield Schedule.objects
    Schedule.objects.all().delete()


@pytest.mark.parametrize(("minutes_late", "stopped"), [(1, False), (4, True)])
def test_overdue_schedules_show_that_the_worker_has_stopped(owner, clerk, scheduled, minutes_late, stopped):
    owner.add("Refunds are paid within 30 days.")
    scheduled.update(next_run=timezone.now() - timedelta(minutes=minutes_late))
    assert ("The worker has stopped" in clerk.read("overview")) is stopped
