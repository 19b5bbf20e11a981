"""Run the scoring job.

A run goes through its stages in small steps, and any worker can take the next step.
"""

import time
from collections.abc import Callable

from django.utils import timezone

from feedback.runs import covered_until
from feedback.scoring import activate, check, credits, gaps, infer, learn
from feedback.scoring.past_queries import NotEmbedded, embed_again
from feedback.scoring.steps import Step
from recall.embedders import EmbedderError
from recall.indexing.backlog import pause_after
from recall.models import Run
from recalld_core.db.isolation import in_tenant
from recalld_core.erasure import take_erasure_lock
from recalld_core.jobs import Again
from recalld_core.models import Job
from tenants.models import Tenant

SLICE_SECONDS = 5
COUNTS = ("recalls", "revised", "inferred", "went_well", "went_badly", "passages", "gaps_closed")

STAGES: dict[str, Callable[[Step], None]] = {
    Run.Stage.INFER_FROM_RECALLS: infer.infer_from_recalls,
    Run.Stage.INFER_FROM_TURNS: infer.infer_from_turns,
    Run.Stage.FOLLOW_ROLLBACK: activate.follow_rollback,
    Run.Stage.CREDIT: credits.credit_new_recalls,
    Run.Stage.CREDIT_LATE_SIGNALS: credits.credit_late_signals,
    Run.Stage.TAKE_BACK: learn.take_back_revised,
    Run.Stage.LEARN: learn.learn,
    Run.Stage.FIND_ASKERS: learn.find_askers,
    Run.Stage.SHAPE: learn.shape,
    Run.Stage.CHECK: check.check,
    Run.Stage.REVIEW_GAPS: gaps.review_gaps,
    Run.Stage.PUBLISH: activate.publish,
}
"""A stage is over when one of its steps leaves no bookmark."""


def score_slice(job: Job) -> Again | None:
    return _slice(job, lambda tenant: learn.follow_embedder(tenant) or _advance(job, tenant))


def relearn_slice(job: Job) -> Again | None:
    return _slice(job, learn.follow_embedder)


def _slice(job: Job, step: Callable[[Tenant], bool]) -> Again | None:
    """Call `step` until it returns False or the slice's time is up, each time in a transaction of its own."""
    deadline = time.monotonic() + SLICE_SECONDS
    try:
        while True:
            with in_tenant(job.tenant_id):
                take_erasure_lock()
                if not step(Tenant.objects.get(id=job.tenant_id)):
                    return None
            if time.monotonic() > deadline:
                return Again()
    except NotEmbedded as missing:
        failure = embed_again(missing, tenant_id=job.tenant_id, seconds=SLICE_SECONDS)
        return pause_after(job, failure, advanced=failure is None)
    except EmbedderError as failure:
        return pause_after(job, failure, advanced=False)


def _advance(job: Job, tenant: Tenant) -> bool:
    """Take one step of the current run, and return whether this job has more to do.

    A job's run has the job's id. A run that another job has left unfinished is completed first.
    """
    if finished := Run.objects.filter(id=job.id, stage=Run.Stage.DONE).first():
        job.counts = finished.counts
        return False
    run = Run.objects.exclude(stage=Run.Stage.DONE).first() or _begin(job, tenant)
    STAGES[run.stage](Step(run=run, tenant=tenant, since=covered_until()))
    place = Run.Stage.values.index(run.stage)
    if run.bookmark is None:
        run.stage = Run.Stage.values[place + 1]
    run.save()
    if run.id == job.id:
        job.counts, job.progress = run.counts, place / len(STAGES)
    return True


def _begin(job: Job, tenant: Tenant) -> Run:
    latest = Run.objects.order_by("-number").first()
    return Run.objects.create(
        id=job.id,
        number=latest.number + 1 if latest else 1,
        cutoff=max(timezone.now(), latest.cutoff) if latest else timezone.now(),
        embedder=tenant.embedder,
        counts=dict.fromkeys(COUNTS, 0),
    )
