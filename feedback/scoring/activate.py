"""Put a run in force, or roll it back.

One flag marks the run, so a recall sees all of a run or none of it.
"""

from uuid import UUID

from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from feedback.models import Credit
from feedback.runs import get_run, list_runs
from feedback.scoring.learn import CREDITS_PER_STEP, rewind
from feedback.scoring.steps import Step
from recall.models import STILL, Lesson, Run
from recall.ranking.learning import WEEK, week_of
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.erasure import take_erasure_lock
from recalld_core.errors import Conflict
from recalld_core.idempotency import Idempotency, once
from tenants.policy import Policy
from tenants.roles import Actor, Permission

RUNS_KEPT = 8
MOVES_SHOWN = 10

_TAUGHT = ("marks", "votes", "weights", "cues")


def activate(*, actor: Actor, run_id: UUID, idempotency: Idempotency | None = None) -> Run:
    actor.require(Permission.MANAGE)

    def switch() -> None:
        take_erasure_lock()
        run = get_run(actor=actor, run_id=run_id)
        if not run.in_force:
            _go_to(run, actor=actor)

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, switch)
        return get_run(actor=actor, run_id=run_id)


def roll_back(*, actor: Actor, run_id: UUID, idempotency: Idempotency | None = None) -> Run:
    """Take the run out of force. The last good run before it takes over, or else no learning applies."""
    actor.require(Permission.MANAGE)

    def switch() -> None:
        take_erasure_lock()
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


def publish(step: Step) -> None:
    """Finish the run, and put it in force unless it failed its own check."""
    run = step.run
    run.finished_at, run.moves = timezone.now(), _moves(run, step.tenant.policy)
    step.count(passages=Lesson.objects.filter(since=run.number).count())
    _drop_old_runs(latest=run.number)
    if not run.refusal:
        _put_in_force(run, actor=Actor.system(step.tenant))


def follow_rollback(step: Step) -> None:
    """Replace the credits of rolled-back runs, so that this run builds on the run in force."""
    run = step.run
    previous = Run.objects.filter(number__lt=run.number).order_by("-number").first()
    if previous is None or previous.in_force or (previous.refusal and not previous.rolled_back):
        return
    base = Run.number_in_force()
    later = Credit.objects.filter(since__gt=base, since__lt=run.number, until=STILL)
    ahead = later.filter(receipt_id__gt=run.bookmark) if run.bookmark else later
    credits = list(ahead.order_by("receipt_id")[:CREDITS_PER_STEP])
    run.bookmark = str(credits[-1].receipt_id) if len(credits) == CREDITS_PER_STEP else None
    in_force = Credit.objects.filter(
        receipt_id__in=[credit.receipt_id for credit in credits], since__lte=base, until__gt=base
    )
    earlier = {credit.receipt_id: credit for credit in in_force}
    replacements = []
    for credit in credits:
        replacement = earlier.get(credit.receipt_id)
        if replacement is None:
            if not any(any(getattr(credit, name)) for name in _TAUGHT):
                continue
            # The recall still counts as a use of its passages, so that they do not expire.
            replacement = credit
            for name in _TAUGHT:
                setattr(replacement, name, [0] * len(credit.passage_ids))
        # Keeping the present basis means that the recall is judged again only when it gets a new signal.
        replacement.since, replacement.until, replacement.basis = run.number, STILL, credit.basis
        replacements.append(replacement)
    later.filter(receipt_id__in=[credit.receipt_id for credit in replacements]).update(until=run.number)
    Credit.objects.bulk_create(replacements, batch_size=1_000)
    step.count(rolled_back=len(replacements))


def restart_run_in_progress() -> None:
    """Have an unfinished run credit its recalls again, since the run that it builds on has changed."""
    stages = Run.Stage.values
    begun = stages[stages.index(Run.Stage.FOLLOW_ROLLBACK) : stages.index(Run.Stage.DONE)]
    if run := Run.objects.filter(stage__in=begun).first():
        rewind()
        Credit.objects.filter(since=run.number).delete()
        Credit.objects.filter(until=run.number).update(until=STILL)
        counts = {
            name: count if name in ("inferred", "gaps_closed") else 0 for name, count in run.counts.items()
        }
        Run.objects.filter(id=run.id).update(stage=Run.Stage.FOLLOW_ROLLBACK, bookmark=None, counts=counts)


def _go_to(run: Run, *, actor: Actor) -> None:
    """Put a run in force at an owner's request. Future runs leave out what the runs after it learned."""
    if not run.kept:
        raise Conflict(
            f"Run {run.number} is too old to be put in force: only the last {RUNS_KEPT} are kept.",
            code="run_not_kept",
        )
    list_runs(actor=actor).filter(number__gt=run.number).update(rolled_back=True)
    restart_run_in_progress()
    _put_in_force(run, actor=actor)


def _put_in_force(run: Run, *, actor: Actor) -> None:
    Run.objects.filter(in_force=True).update(in_force=False)
    run.in_force, run.rolled_back = True, False
    run.save(update_fields=["in_force", "rolled_back"])
    ledger.record(ledger.Action.RUN_ACTIVATED, actor=actor, run=run.id)


def _drop_old_runs(*, latest: int) -> None:
    """Delete the data of old runs.

    The run that has been in force stays, since recalls may still be reading it.
    """
    oldest = min(
        [latest - RUNS_KEPT + 1, *Run.objects.filter(in_force=True).values_list("number", flat=True)]
    )
    Run.objects.filter(number__lt=oldest, kept=True).update(kept=False)
    Lesson.objects.filter(until__lte=oldest).delete()
    Credit.objects.filter(until__lte=oldest).delete()


def _moves(run: Run, policy: Policy) -> dict[str, float]:
    """Return the largest changes in usage score from the run in force, which may not be the previous run."""
    in_force = Run.number_in_force()
    half_lives = (week_of(run.cutoff) - F("week")) * (WEEK.days / policy.usage_half_life_days)
    capped_score = F("capped_score") * 0.5**half_lives
    earlier = Lesson.objects.filter(passage=OuterRef("passage"), since__lte=in_force, until__gt=in_force)
    before = Coalesce(Subquery(earlier.values(faded=capped_score)), 0.0)
    own = Lesson.objects.filter(since__gt=in_force, until=STILL).annotate(change=capped_score - before)
    ends = (
        own.order_by(order, "passage_id").values_list("passage_id", "change")
        for order in ("change", "-change")
    )
    return {
        str(key): round(change, 2) for end in ends for key, change in end[:MOVES_SHOWN] if round(change, 2)
    }
