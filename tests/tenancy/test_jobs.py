from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.conf import settings
from django.test import override_settings

from tenants import jobs
from tenants.models import Job
from tenants.roles import Actor
from tests.fixtures import new_tenant, run_jobs

slices = []


def count_down(job):
    slices.append(job.params["name"])
    job.params["left"] -= 1
    return jobs.Again() if job.params["left"] else None


def crash(job):
    raise SystemExit if job.params["dies"] else ValueError("text that must not reach the job table")


COUNT_DOWN = jobs.JobKind(run_slice=count_down)
CRASH = jobs.JobKind(run_slice=crash, give_up=lambda job: slices.append("gave up"))


@pytest.fixture(autouse=True)
def kinds(database):
    slices.clear()
    Job.objects.all().delete()
    ours = {"count_down": f"{__name__}.COUNT_DOWN", "crash": f"{__name__}.CRASH"}
    with override_settings(JOB_KINDS=settings.JOB_KINDS | ours):
        yield
    Job.objects.all().delete()


def queue(tenant, name, *, left=1, priority=Job.Priority.BULK):
    params = {"name": name, "left": left}
    return jobs.enqueue(actor=Actor.system(tenant), kind="count_down", params=params, priority=priority)


def test_tenants_take_turns_and_an_urgent_job_overtakes(tenant):
    long = queue(tenant, "long", left=3)
    queue(new_tenant(), "other", left=2)

    jobs.run_next()
    queue(tenant, "urgent", priority=Job.Priority.PROMPT)
    while jobs.run_next():
        pass

    assert slices == ["long", "urgent", "other", "long", "other", "long"]
    long.refresh_from_db()
    assert (long.status, long.progress) == ("done", 1)


@pytest.mark.parametrize(("dies", "error"), [(False, "ValueError"), (True, "worker_died")])
def test_a_job_that_keeps_failing_or_killing_its_worker_is_tried_five_times(tenant, dies, error):
    job = jobs.enqueue(actor=Actor.system(tenant), kind="crash", params={"dies": dies})

    with time_machine.travel(datetime.now(UTC)) as clock:
        for _ in range(5):
            with pytest.raises(SystemExit) if dies else nullcontext():
                jobs.run_next()
            assert not jobs.run_next()
            clock.shift(timedelta(minutes=1))
        assert slices == []
        run_jobs(tenant)

    job.refresh_from_db()
    assert (job.status, job.error, slices) == ("failed", error, ["gave up"])
