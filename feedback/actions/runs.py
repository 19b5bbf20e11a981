"""Putting a run in force. One flag names it, so a recall sees all of a run or none of it."""

from uuid import UUID

from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from feedback.actions.erasing import lock_learning
from feedback.actions.rollback import restart_run_in_progress
from feedback.actions.steps import Step
from feedback.models import Credit
from feedback.queries.runs import get_run, list_runs
from recall.models import STILL, Lesson, Run
from recall.ranking.learning import WEEK, week_of
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict
from recalld_core.idempotency import Idempotency, once
from tenants.policy import Policy
from tenants.roles import Actor, Permission

RUNS_KEPT = 8
MOVES_SHOWN = 10


def activate(*, actor: Actor, run_id: UUID, idempotency: Idempotency | None = None) -> Run:
    actor.require(Permission.MANAGE)

    def switch() -> None:
        lock_learning()
        run = get_run(actor=actor, run_id=run_id)
        if not run.in_force:
            _go_to(run, actor=actor)

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, switch)
        return get_run(actor=actor, run_id=run_id)


def roll_back(*, actor: Actor, run_id: UUID, idempotency: Idempotency | None = None) -> Run:
    """Take the run out of force, in favour of the last good run before it, or of no learning at all."""
    actor.require(Permission.MANAGE)

    def switch() -> None:
        lock_learning()
        run = get_run(actor=actor, run_id=run_id)
        if not run.in_force:
            raise Conflict("Only the run that is in force can be rolled back.", code="run_not_in_force")
        earlier = list_runs(actor=actor).filter(number__lt=run.number, refusal="", rolled_back=False).first()
        if earlier:
            _go_to(earlier, actor=actor)
        else:
            list_runs(actor=actor).update(in_force=False, rolled_back=True)
            restart_run_in_progress()
        ledger.record(ledger.Action.RUN_ROLLED_BACK, actor=actor, run=run.id)

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, switch)
        return get_run(actor=actor, run_id=run_id)


def _go_to(run: Run, *, actor: Actor) -> None:
    """Put a run in force at an owner's wish. What the later runs learned stays out of future ones."""
    if not run.kept:
        raise Conflict(
            f"Run {run.number} is too old to be put in force: only the last {RUNS_KEPT} are kept.",
            code="run_not_kept",
        )
    list_runs(actor=actor).filter(number__gt=run.number).update(rolled_back=True)
    restart_run_in_progress()
    _put_in_force(run, actor=actor)


def publish(step: Step) -> None:
    run = step.run
    run.finished_at, run.moves = timezone.now(), _moves(run, step.tenant.policy)
    step.count(passages=Lesson.objects.filter(since=run.number).count())
    _drop_old_runs(latest=run.number)
    if not run.refusal:
        _put_in_force(run, actor=Actor.system(step.tenant))


def _put_in_force(run: Run, *, actor: Actor) -> None:
    Run.objects.filter(in_force=True).update(in_force=False)
    run.in_force, run.rolled_back = True, False
    run.save(update_fields=["in_force", "rolled_back"])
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
    """Compare the run with the one in force, which need not be the one before it."""
    in_force = Run.number_in_force()
    half_lives = (week_of(run.cutoff) - F("week")) * (WEEK.days / policy.usage_half_life_days)
    standing = F("standing") * 0.5**half_lives
    earlier = Lesson.objects.filter(passage=OuterRef("passage"), since__lte=in_force, until__gt=in_force)
    before = Coalesce(Subquery(earlier.values(faded=standing)), 0.0)
    own = Lesson.objects.filter(since__gt=in_force, until=STILL).annotate(change=standing - before)
    ends = (
        own.order_by(order, "passage_id").values_list("passage_id", "change")
        for order in ("change", "-change")
    )
    return {
        str(key): round(change, 2) for end in ends for key, change in end[:MOVES_SHOWN] if round(change, 2)
    }
