from datetime import timedelta

from django.utils import timezone
from django.utils.module_loading import import_string
from django_q.models import Schedule

from memory_project import schedules
from recalld_core.models import Job


def test_scoring_is_weekly_and_expiry_daily_and_neither_fires_at_the_first_start(database):
    ours = Schedule.objects.filter(func__startswith="feedback.").order_by("func")
    ours.delete()

    schedules.install()

    assert [each.schedule_type for each in ours.all()] == [Schedule.DAILY, Schedule.WEEKLY]
    assert all(timezone.now() < each.next_run <= timezone.now() + timedelta(days=8) for each in ours.all())


def test_a_schedule_that_fires_again_before_its_job_has_begun_adds_no_second_one(owner):
    ours = [routine for routine in schedules.ROUTINES if routine.task.startswith("feedback.")]

    for routine in ours * 2:
        import_string(routine.task)()

    assert sorted(job["kind"] for job in owner.listed("/v1/jobs")) == ["expiry", "scoring"]
    Job.objects.filter(kind__in=("scoring", "expiry"), finished_at=None).delete()  # other tests' tenants'
