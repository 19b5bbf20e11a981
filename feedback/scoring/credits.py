"""Store a credit for each new recall, and revise the credit of an old recall whose signals have changed."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from uuid import UUID

from django.db.models import OuterRef, Q, Subquery

from feedback.models import WITHDRAWN, Credit, Signal
from feedback.rules.credit import Allowance
from feedback.scoring.gaps import add_to_gaps, remove_from_gaps
from feedback.scoring.lessons import COLUMNS, credit_records
from feedback.scoring.outcomes import Outcome, Recall, adjacent_recall, outcomes_of
from feedback.scoring.steps import Step
from recall.models import STILL, Receipt
from recall.ranking.learning import FIRST_MONDAY, WEEK, week_of
from recalld_core.db.sql import array, insert_rows

RECALLS_PER_STEP = 2_000


def credit_new_recalls(step: Step) -> None:
    rows = step.next_rows(Receipt.objects.filter(learn=True), by="at", limit=RECALLS_PER_STEP)
    _credit(step, [recall_id for _, recall_id in rows])


def credit_late_signals(step: Step) -> None:
    """Revise the credits of older recalls that have new signals.

    The next recall in each session is revised too, because a signal decides whether that was a rephrase.
    """
    # The time is looked up for each signal, because with a join the planner may read every receipt.
    recalled_at = Subquery(Receipt.objects.filter(id=OuterRef("receipt_id")).values("at"))
    late = Signal.objects.alias(recalled_at=recalled_at).filter(recalled_at__lt=step.since)
    recall_ids = {row[2] for row in step.next_rows(late, "receipt_id", by="at", limit=RECALLS_PER_STEP)}
    recall_ids.update(
        Credit.objects.filter(basis=WITHDRAWN, until=STILL).values_list("receipt_id", flat=True)
    )
    following = Receipt.objects.filter(id__in=recall_ids).values_list(
        adjacent_recall(before=False), flat=True
    )
    _credit(step, {*recall_ids, *filter(None, following)})


def _credit(step: Step, recall_ids: Collection[UUID]) -> None:
    number = step.run.number
    current = Credit.objects.filter(receipt_id__in=recall_ids, until=STILL)
    bases = dict(current.values_list("receipt_id", "basis"))
    receipts = Receipt.objects.filter(id__in=recall_ids, learn=True, at__lte=step.run.cutoff)
    judged = outcomes_of(receipts, tenant=step.tenant, credited=bases)
    outcomes = [each for each in judged if each.basis != bases.get(each.recall.id)]

    revised = [each.recall.id for each in outcomes if each.recall.id in bases]
    Credit.objects.filter(receipt_id__in=revised, since=number).delete()
    Credit.objects.filter(receipt_id__in=revised, until=STILL).update(until=number)
    allowances = _allowances([each.recall for each in outcomes])
    insert_rows(Credit, (*COLUMNS, "basis"), (_row(each, allowances, number=number) for each in outcomes))

    remove_from_gaps([each.recall.id for each in outcomes])
    add_to_gaps([each for each in outcomes if each.is_gap], embedder_id=step.run.embedder)
    step.count(
        recalls=len(outcomes) - len(revised),
        revised=len(revised),
        went_well=sum(any(share.mark > 0 for share in each.shares) for each in outcomes),
        went_badly=sum(each.is_gap for each in outcomes),
    )


def _allowances(recalls: Sequence[Recall]) -> dict[tuple[UUID | None, int], Allowance]:
    """Return the allowance of each person in each week, less what their stored credits have spent."""
    teachers = defaultdict(set)
    for recall in recalls:
        teachers[week_of(recall.at)].add(recall.teacher_id)
    allowances: dict[tuple[UUID | None, int], Allowance] = defaultdict(Allowance)
    for week, teacher_ids in teachers.items():
        monday = FIRST_MONDAY + week * WEEK
        stored = Credit.objects.filter(
            Q(votes__overlap=[1, -1]) | ~Q(weights__contained_by=[0]),
            teacher_id__in=teacher_ids,
            at__gte=monday,
            at__lt=monday + WEEK,
            until=STILL,
        )
        for record in credit_records(stored):
            for share in record.shares:
                allowances[record.teacher_id, week].note(share)
    return allowances


def _row(
    outcome: Outcome, allowances: Mapping[tuple[UUID | None, int], Allowance], *, number: int
) -> tuple[object, ...]:
    recall, shares = outcome.recall, outcome.shares
    if teacher_id := recall.teacher_id:
        shares = list(map(allowances[teacher_id, week_of(recall.at)].spend, shares))
    arrays = (
        array(getattr(share, name) for share in shares)
        for name in ("passage_id", "mark", "vote", "weight", "cues")
    )
    return (
        recall.id,
        number,
        STILL,
        recall.at,
        teacher_id,
        recall.live,
        outcome.failed_id,
        *arrays,
        outcome.basis,
    )
