"""Register this app's kinds of job, and define the functions that its schedules call."""

from feedback import expiry
from feedback.jobs import enqueue_for_every_tenant, request_expiry, request_scoring
from feedback.scoring import job
from recalld_core import jobs
from recalld_core.jobs import JobKind

jobs.register(
    JobKind(name="scoring", run_slice=job.score_slice, request=request_scoring),
    JobKind(name="relearn", run_slice=job.relearn_slice, after_reembedding=True),
    JobKind(name="expiry", run_slice=expiry.run_slice, request=request_expiry),
)


def score_every_tenant() -> None:
    enqueue_for_every_tenant("scoring")


def expire_for_every_tenant() -> None:
    enqueue_for_every_tenant("expiry")
