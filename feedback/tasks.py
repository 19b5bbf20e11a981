"""This app's kinds of job, and what django-q2 starts by the clock."""

from feedback.actions import expiry, scoring
from feedback.actions.scheduling import request_for_every_tenant
from recalld_core.jobs import JobKind

SCORING = JobKind(run_slice=scoring.score_slice)
RELEARN = JobKind(run_slice=scoring.relearn_slice)
EXPIRY = JobKind(run_slice=expiry.run_slice)


def score_every_tenant() -> None:
    request_for_every_tenant("scoring")


def expire_for_every_tenant() -> None:
    request_for_every_tenant("expiry")
