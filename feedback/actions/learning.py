"""The stages of a run that turn its credits into lessons."""

from django.db.models import QuerySet

from feedback.actions import lessons
from feedback.actions.steps import Step
from feedback.models import Credit
from feedback.queries.credits import teachings
from recall.models import STILL, Lesson, Run

CREDITS_A_STEP = 10_000
PASSAGES_A_STEP = 10_000
SHAPED_A_STEP = 1_000


def take_back_revised(step: Step) -> None:
    _teach(step, Credit.objects.filter(until=step.run.number), sign=-1)


def learn(step: Step) -> None:
    _teach(step, Credit.objects.filter(since=step.run.number), sign=1)


def _teach(step: Step, credits: QuerySet[Credit], *, sign: int) -> None:
    run = step.run
    ahead = credits.filter(receipt_id__gt=run.bookmark) if run.bookmark else credits
    found = teachings(ahead.order_by("receipt_id")[:CREDITS_A_STEP])
    taken, passage_ids = [], set()
    for teaching in found:
        taken.append(teaching)
        passage_ids |= lessons.passages_of([teaching])
        if len(passage_ids) >= PASSAGES_A_STEP:
            break
    more = len(taken) < len(found) or len(found) == CREDITS_A_STEP
    run.bookmark = str(taken[-1].recall_id) if more else None
    if taken:
        lessons.teach(run, taken, sign=sign, policy=step.tenant.policy)


def shape(step: Step) -> None:
    run = step.run
    own = Lesson.objects.filter(since=run.number, weight__gt=0).order_by("passage_id")
    tallies = lessons.read((own.filter(passage_id__gt=run.bookmark) if run.bookmark else own)[:SHAPED_A_STEP])
    run.bookmark = str(max(tallies).passage_id) if len(tallies) == SHAPED_A_STEP else None
    lessons.shape(tallies, embedder_id=run.embedder)


def rewind() -> None:
    """Have a run in progress make its lessons again, since what they were made from is about to change."""
    stages = Run.Stage.values
    learning = stages[stages.index(Run.Stage.TAKE_BACK) : stages.index(Run.Stage.DONE)]
    if run := Run.objects.filter(stage__in=learning).first():
        Lesson.objects.filter(since=run.number).delete()
        Lesson.objects.filter(until=run.number).update(until=STILL)
        Run.objects.filter(id=run.id).update(stage=Run.Stage.TAKE_BACK, bookmark=None, replay={}, refusal="")
