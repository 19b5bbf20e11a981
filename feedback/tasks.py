"""This app's kinds of job, and what django-q2 starts by the clock."""

from feedback import expiry
from feedback.jobs import request_for_every_tenant
from feedback.scoring import job
from recalld_core.jobs import JobKind

SCORING = JobKind(run_slice=job.score_slice)
RELEARN = JobKind(run_slice=job.relearn_slice)
EXPIRY = JobKind(run_slice=expiry.run_slice)


def score_every_tenant() -> None:
    request_for_every_tenant("scoring")


def expire_for_every_tenant() -> None:
    request_for_every_tenant("expiry")
