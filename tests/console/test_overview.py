"""What the overview says of the service itself."""

from datetime import timedelta

import pytest
from django.utils import timezone
from django_q.models import Schedule

from memory_project import schedules
from recalld_core.models import Job
from tests.console.members import Seat
from tests.fixtures import run_jobs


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


def job_of(api, kind, status, **fields):
    now = timezone.now()
    return Job.objects.create(
        tenant=api.tenant, kind=kind, status=status, priority=2, run_after=now, finished_at=now, **fields
    )


def test_a_failed_job_is_reported_until_it_is_tried_again(owner, boss, clerk):
    owner.add("Refunds are paid within 30 days.")
    job = job_of(owner, "retention", "failed", error="worker_died")

    assert f'href="{boss.url("jobs")}">A job failed: Retention' in boss.open("overview").text
    assert "The worker stopped each time" in boss.read("overview")
    assert "A job failed: Retention" in clerk.read("overview")
    assert boss.url("jobs") not in clerk.open("overview").text

    boss.do("retry", boss.url("jobs"), job=job.id)
    run_jobs(owner.tenant)
    assert "Nothing needs you" in boss.read("overview")


def test_a_failed_job_is_no_longer_reported_once_its_kind_succeeds_or_a_week_has_passed(clock, owner, boss):
    owner.add("Refunds are paid within 30 days.")
    for kind in ("scoring", "scoring", "erasure"):
        job_of(owner, kind, "failed", error="ValueError")
    assert boss.read("overview").count("A job failed: Scoring") == 1

    for kind in ("scoring", "erasure"):
        job_of(owner, kind, "done")
    page = boss.read("overview")
    assert "Scoring" not in page
    assert "A job failed: Erasure" in page  # The erasure that succeeded may have been someone else's.

    clock.shift(timedelta(days=8))
    assert "Nothing needs you" in Seat(owner.tenant, "owner").read("overview")


def test_a_refused_erasure_is_reported_until_its_subject_is_erased(owner, boss):
    owner.add("Refunds are paid within 30 days.")
    for user_id in ("ana", "bo"):
        owner.say("My parcel is late.", user_id=user_id)
    queued = owner.ok("POST", "/v1/erasures", {"user_id": "ana", "wait": False})
    hold = owner.ok("POST", "/v1/holds", {"user_id": "ana", "reason": "A dispute"})
    run_jobs(owner.tenant)
    owner.ok("POST", "/v1/erasures", {"user_id": "bo"})
    assert "A legal hold covered" in boss.read("overview")
    assert "A legal hold stopped this erasure" in boss.read("erasure-receipt", queued["id"])
    assert "0 sources" not in boss.read("erasure")

    owner.ok("DELETE", f"/v1/holds/{hold['id']}")
    owner.ok("POST", "/v1/erasures", {"user_id": "ana"})

    assert "Nothing needs you" in boss.read("overview")
