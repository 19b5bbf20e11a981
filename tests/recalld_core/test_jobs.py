import multiprocessing
import os
import time
from contextlib import nullcontext, suppress
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import psutil
import pytest
import time_machine
from django.db import connections
from django.utils.module_loading import import_string
from django_q.models import OrmQ, Schedule, Task
from django_q.tasks import async_task

from harness.faults.parts import Part
from harness.service import CHECKOUT
from memory_project import schedules
from memory_project.worker import run_due_schedules, run_next_job
from recalld_core import jobs
from recalld_core.models import Job
from tenants import tasks
from tenants.roles import Actor
from tests.fixtures import at_once, new_tenant, run_jobs
from tests.service import eventually

slices = []


def count_down(job):
    slices.append(job.params["name"])
    job.params["left"] -= 1
    return jobs.Again() if job.params["left"] else None


def crash(job):
    raise SystemExit if job.params["dies"] else ValueError("text that must not reach the job table")


@pytest.fixture(autouse=True)
def kinds(database):
    slices.clear()
    Job.objects.all().delete()
    with patch.dict(jobs.KINDS):
        jobs.register(
            jobs.JobKind(name="count_down", run_slice=count_down),
            jobs.JobKind(name="crash", run_slice=crash, give_up=lambda job: slices.append("gave up")),
        )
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


def test_a_slice_keeps_its_job_for_as_long_as_it_runs(tenant, monkeypatch):
    monkeypatch.setattr(jobs, "RENEW_SECONDS", 0.01)
    job = jobs.enqueue(actor=Actor.system(tenant), kind="scripted")

    def outlast_the_lease(job):
        clock.shift(timedelta(hours=1))
        eventually(lambda: not jobs.due().exists(), seconds=5)
        slices.append(at_once(1, lambda _: jobs.run_next()))

    jobs.register(jobs.JobKind(name="scripted", run_slice=outlast_the_lease))
    with time_machine.travel(datetime.now(UTC)) as clock:
        jobs.run_next()

    job.refresh_from_db()
    assert (job.status, slices) == ("done", [[False]])


def test_a_hung_slice_ends_its_worker_and_the_job_is_due_again_in_seconds(tenant, capfd):
    hung = jobs.JobKind(
        name="scripted", run_slice=lambda job: time.sleep(30), hung_after=timedelta(seconds=0.1)
    )
    jobs.register(hung)
    job = jobs.enqueue(actor=Actor.system(tenant), kind="scripted")

    connections.close_all()
    worker = multiprocessing.get_context("fork").Process(target=run_next_job)
    worker.start()
    worker.join()

    assert worker.exitcode == 1
    assert "in run_claimed" in capfd.readouterr().err
    with time_machine.travel(datetime.now(UTC) + timedelta(seconds=10)):
        assert list(jobs.due()) == [job]


def test_two_kinds_of_job_cannot_share_a_name():
    with pytest.raises(ValueError, match="named index"):
        jobs.register(jobs.JobKind(name="index", run_slice=count_down))


def test_an_upgrade_drops_the_tasks_of_1_0_0_that_are_gone_and_keeps_a_time_that_was_moved():
    schedules.install()
    moved = datetime.now(UTC) + timedelta(days=3)
    Schedule.objects.filter(func="tenants.tasks.tidy").update(next_run=moved)
    Schedule.objects.create(func="tenants.jobs.wake_a_worker", schedule_type=Schedule.MINUTES, minutes=1)
    OrmQ.objects.all().delete()
    for task in ("tenants.tasks.work", "tenants.jobs.wake_a_worker", "tenants.tasks.tidy"):
        async_task(task)

    schedules.install()

    assert all(callable(import_string(each.func)) for each in Schedule.objects.all())
    assert Schedule.objects.get(func="tenants.tasks.tidy").next_run == moved
    assert [each.func() for each in OrmQ.objects.all()] == ["tenants.tasks.tidy"]
    OrmQ.objects.all().delete()


def test_a_schedule_that_is_due_runs_once_and_moves_on():
    Schedule.objects.update(next_run=datetime.now(UTC) + timedelta(hours=1))
    due = Schedule.objects.create(func=f"{__name__}.note", args="'ran'", schedule_type=Schedule.DAILY)

    run_due_schedules()
    run_due_schedules()

    due.refresh_from_db()
    due.delete()
    assert slices == ["ran"]
    assert due.next_run > datetime.now(UTC) + timedelta(hours=23)


def note(word):
    slices.append(word)


def test_jobs_go_on_after_the_workers_idle_processes_are_killed(tenant, tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT), "RECALLD_WORKERS": "1"}
    worker = Part(["worker"], environment, tmp_path / "log")

    def does_a_job_that_nobody_announced():
        job = jobs.enqueue(actor=Actor.system(tenant), kind="seal", after=timedelta(microseconds=1))
        return eventually(lambda: not Job.objects.filter(id=job.id).exists(), seconds=25)

    worker.ensure_running()
    try:
        assert does_a_job_that_nobody_announced()
        for process in worker.descendants():
            with suppress(psutil.NoSuchProcess):
                process.kill()

        assert does_a_job_that_nobody_announced()
    finally:
        worker.kill()


def test_jobs_and_failed_tasks_are_dropped_ninety_days_after_their_end(tenant):
    for days in (89, 91):
        then = datetime.now(UTC) - timedelta(days=days)
        Job.objects.filter(id=queue(tenant, days).id).update(finished_at=then)
        Task.objects.create(id=days, name=days, group="old", started=then, stopped=then, success=False)

    tasks.tidy()

    assert [job.params["name"] for job in tenant.jobs.all()] == [89]
    assert [task.name for task in Task.objects.filter(group="old")] == ["89"]
