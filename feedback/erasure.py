"""Carry out this app's part of an erasure, which removes what recalls taught from every run that is kept."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from uuid import UUID

from django.db.models import Q

from feedback.models import Credit, GapQuery, Signal
from feedback.rules.tally import CreditRecord
from feedback.scoring import lessons
from feedback.scoring.gaps import remove_from_gaps
from feedback.scoring.learn import CREDITS_PER_STEP, rewind
from feedback.scoring.lessons import credit_records
from recall.models import Lesson, Run
from recalld_core.db.isolation import current_tenant
from recalld_core.erasure import ErasurePart, register
from tenants.models import Tenant


def count_rows(recall_ids: Collection[UUID]) -> dict[str, int]:
    models: dict[str, type[Signal | Credit | GapQuery]] = {
        "signals": Signal,
        "credits": Credit,
        "gap_queries": GapQuery,
    }
    return {name: model.objects.filter(receipt_id__in=recall_ids).count() for name, model in models.items()}


def forget_recalls(recall_ids: Collection[UUID], *, keep_times: bool = False) -> None:
    """Remove all that these recalls taught. Call it under the erasure lock, before deleting the receipts.

    With `keep_times`, a passage still knows when it was last recalled, so expiry does not treat it as unused.
    """
    tenant, listed = Tenant.objects.get(id=current_tenant()), list(recall_ids)
    for start in range(0, len(listed), CREDITS_PER_STEP):
        some = listed[start : start + CREDITS_PER_STEP]
        theirs = Credit.objects.filter(Q(receipt_id__in=some) | Q(failed_id__in=some))
        if taught := credit_records(theirs):
            rewind()
            _take_back(taught, tenant, keep_times=keep_times)
            theirs.delete()
    Signal.objects.filter(receipt_id__in=listed).delete()
    remove_from_gaps(listed)


def _take_back(taught: Sequence[CreditRecord], tenant: Tenant, *, keep_times: bool) -> None:
    touched = Lesson.objects.filter(
        passage_id__in=lessons.passages_of(taught), since__gte=min(record.since for record in taught)
    )
    tallies = lessons.read(touched)
    if Run.objects.filter(kept=True).exclude(embedder=tenant.embedder).exists():
        # The embedder has just changed, so these queries may have no vectors yet. The sums that hold them are
        # dropped, and will be rebuilt from the credits that remain.
        embedder_id, query_sums = "", {}
        Run.objects.filter(kept=True).update(embedder="")
        for tally in tallies.values():
            tally.query_sum = None
    else:
        scored = max((key.since for key in tallies), default=0)
        embedder_id = tenant.embedder
        query_sums = dict(
            lessons.query_sums_of([each for each in taught if each.since <= scored], embedder_id)
        )
    if keep_times:
        # Only a live credit has a recall time to take back.
        taught = [replace(record, live=False) for record in taught]
    lessons.apply(taught, tallies, query_sums=query_sums, sign=-1, policy=tenant.policy, just_their_runs=True)
    lessons.rewrite(tallies, embedder_id=embedder_id, policy=tenant.policy)


register(ErasurePart(count=count_rows, forget_recalls=forget_recalls))
