"""Making a rollback last: the next run starts from the credits of the run that is in force.

Lessons are sums of credits, so the run replaces each credit that the rolled-back runs added or revised.
The usual stages then take the old credit out of the lessons and put its replacement in.
"""

from feedback.actions.learning import CREDITS_A_STEP, rewind
from feedback.actions.steps import Step
from feedback.models import Credit
from recall.models import STILL, Run

_TAUGHT = ("marks", "votes", "weights", "cues")


def follow_rollback(step: Step) -> None:
    run = step.run
    previous = Run.objects.filter(number__lt=run.number).order_by("-number").first()
    if previous is None or previous.in_force or (previous.refusal and not previous.rolled_back):
        return
    base = Run.number_in_force()
    later = Credit.objects.filter(since__gt=base, since__lt=run.number, until=STILL)
    ahead = later.filter(receipt_id__gt=run.bookmark) if run.bookmark else later
    credits = list(ahead.order_by("receipt_id")[:CREDITS_A_STEP])
    run.bookmark = str(credits[-1].receipt_id) if len(credits) == CREDITS_A_STEP else None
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
        # With the present basis, the recall is judged again only when it gets a new signal.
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
