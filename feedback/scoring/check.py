"""Check a new run before it is put in force.

The check repeats recent recalls with the run in force and with the new run. It works in folds, and
temporarily takes back what each fold taught, so that no recall is judged by a run that learned from it.
"""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from feedback.models import Credit
from feedback.rules.comparison import Comparison
from feedback.rules.tally import CreditRecord
from feedback.scoring import lessons
from feedback.scoring.lessons import credit_records
from feedback.scoring.past_queries import searches_of
from feedback.scoring.steps import Step
from recall.models import STILL, Lesson, Run
from recall.retrieval.learning import Lessons
from recall.retrieval.search import Search

REPLAYED, FOLDS = 200, 4


def check(step: Step) -> None:
    run = step.run
    progress = run.bookmark or {"folds": _folds(), "outcomes": []}
    if progress["folds"]:
        progress["outcomes"] += _replay(step, [UUID(recall_id) for recall_id in progress["folds"].pop()])
    run.bookmark = progress if progress["folds"] else None
    if not run.bookmark:
        _conclude(run, Comparison.of(progress["outcomes"]))


def _folds() -> list[list[str]]:
    """Split the latest recalls with a vote into folds.

    Votes are limited, so one user cannot fill the folds.
    """
    voted = Credit.objects.filter(since__gt=Run.number_in_force(), until=STILL, votes__overlap=[1, -1])
    latest = [
        str(key)
        for key in voted.order_by("-since", "-receipt_id").values_list("receipt_id", flat=True)[:REPLAYED]
    ]
    return [latest[fold::FOLDS] for fold in range(min(FOLDS, len(latest)))]


def _replay(step: Step, recall_ids: Sequence[UUID]) -> list[list[bool]]:
    """Repeat each recall, and return whether it agrees with its feedback under the old and the new run."""
    run, policy = step.run, step.tenant.policy
    searches = searches_of(recall_ids, tenant=step.tenant, now=run.cutoff)
    taught = credit_records(
        Credit.objects.filter(Q(receipt_id__in=recall_ids) | Q(failed_id__in=recall_ids), until=STILL)
    )
    judged = [(record, searches[record.recall_id]) for record in taught if record.recall_id in searches]
    before = [_agrees(search, record) for record, search in judged]
    with transaction.atomic():
        tallies = lessons.read(Lesson.objects.filter(passage_id__in=lessons.passages_of(taught), until=STILL))
        lessons.apply(
            taught, tallies, query_sums=lessons.query_sums_of(taught, run.embedder), sign=-1, policy=policy
        )
        lessons.rewrite(tallies, embedder_id=run.embedder, policy=policy)
        after = [_agrees(replace(search, lessons=Lessons.of(run, policy)), each) for each, search in judged]
        transaction.set_rollback(True)
    return [list(pair) for pair in zip(before, after, strict=True)]


def _agrees(search: Search, record: CreditRecord) -> bool:
    """Return whether the first result was liked or, if no result was liked, was at least not disliked."""
    first = next((hit.candidate.passage_id for hit in search.run().hits), None)
    marks = {share.passage_id: share.mark for share in record.shares}
    mark = marks.get(first, 0) if first else 0
    return mark > 0 if 1 in marks.values() else mark == 0


def _conclude(run: Run, found: Comparison) -> None:
    count = found.recalls
    run.replay = {
        "recalls": count,
        "before": found.agreed / count if count else None,
        "after": (found.agreed + found.won - found.lost) / count if count else None,
        "won": found.won,
        "lost": found.lost,
    }
    if found.is_clearly_worse:
        run.refusal = (
            f"Of {count} recent recalls that were asked again, it answered {found.lost} worse "
            f"and {found.won} better than memory did without it."
        )
