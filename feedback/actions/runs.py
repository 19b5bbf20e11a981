"""Putting a run in force. One flag names it, so a recall sees all of a run or none of it."""

from uuid import UUID

from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from feedback.actions.erasing import lock_learning
from feedback.actions.steps import Step
from feedback.models import Credit
from feedback.queries.runs import get_run
from recall.models import Lesson, Run
from recall.usage import WEEK
from tenants import ledger
from tenants.errors import Conflict
from tenants.idempotency import Idempotency, once
from tenants.isolation import in_tenant
from tenants.policy import Policy
from tenants.roles import Actor, Permission

RUNS_KEPT = 8
MOVES_SHOWN = 10


def activate(*, actor: Actor, run_id: UUID, idempotency: Idempotency | None = None) -> Run:
    actor.require(Permission.MANAGE)

    def switch() -> None:
        lock_learning()
        run = get_run(actor=actor, run_id=run_id)
        if not run.kept:
            raise Conflict(f"This run is too old: only the last {RUNS_KEPT} are kept.", code="run_not_kept")
        if not run.in_force:
            _put_in_force(run, actor=actor)
            # A run in progress was comparing itself with the one that has just left.
            checked = (Run.Stage.CHECK, Run.Stage.REVIEW_GAPS, Run.Stage.PUBLISH)
            Run.objects.filter(stage__in=checked).update(stage=Run.Stage.CHECK, bookmark=None, refusal="")

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, switch)
        return get_run(actor=actor, run_id=run_id)


def publish(step: Step) -> None:
    run = step.run
    run.finished_at, run.moves = timezone.now(), _moves(run, step.tenant.policy)
    step.count(passages=Lesson.objects.filter(since=run.number).count())
    _drop_old_runs(latest=run.number)
    if not run.refusal:
        _put_in_force(run, actor=Actor.system(step.tenant))


def _put_in_force(run: Run, *, actor: Actor) -> None:
    Run.objects.filter(in_force=True).update(in_force=False)
    run.in_force = True
    run.save(update_fields=["in_force"])
    ledger.record(ledger.Action.RUN_ACTIVATED, actor=actor, run=run.id)


def _drop_old_runs(*, latest: int) -> None:
    """The run that was in force until now always stays, since recalls may still be reading it."""
    oldest = min(
        [latest - RUNS_KEPT + 1, *Run.objects.filter(in_force=True).values_list("number", flat=True)]
    )
    Run.objects.filter(number__lt=oldest, kept=True).update(kept=False)
    Lesson.objects.filter(until__lte=oldest).delete()
    Credit.objects.filter(until__lte=oldest).delete()


def _moves(run: Run, policy: Policy) -> dict[str, float]:
    half_lives = (OuterRef("week") - F("week")) * (WEEK.days / policy.usage_half_life_days)
    earlier = Lesson.objects.filter(passage=OuterRef("passage"), until=run.number)
    before = Coalesce(Subquery(earlier.values(faded=F("standing") * 0.5**half_lives)), 0.0)
    own = Lesson.objects.filter(since=run.number).annotate(change=F("standing") - before)
    ends = (
        own.order_by(order, "passage_id").values_list("passage_id", "change")
        for order in ("change", "-change")
    )
    return {
        str(key): round(change, 2) for end in ends for key, change in end[:MOVES_SHOWN] if round(change, 2)
    }
