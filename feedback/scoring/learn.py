"""These stages of a run turn its credits into lessons, which hold what each passage has learned."""

from datetime import timedelta
from uuid import UUID

from django.db.models import Q, QuerySet

from feedback.models import Credit, QueryVector
from feedback.rules.tally import UNKNOWN_ASKER, Recalled, Tally, asker_of
from feedback.scoring import lessons
from feedback.scoring.lessons import credit_records
from feedback.scoring.steps import Step
from recall.models import STILL, Lesson, Run
from tenants.models import Tenant

CREDITS_PER_STEP = 10_000
PASSAGES_PER_STEP = 10_000
SHAPED_PER_STEP = 1_000

RELEARNED_PER_STEP = 200


def take_back_revised(step: Step) -> None:
    _teach(step, Credit.objects.filter(until=step.run.number), sign=-1)


def learn(step: Step) -> None:
    _teach(step, Credit.objects.filter(since=step.run.number), sign=1)


def find_askers(step: Step) -> None:
    """Recount, from the credits, the recent recalls of shared passages whose lessons do not say who asked.

    Release 1.0.0 stored only the times, so one user's recalls could pass for those of several.
    """
    run, policy = step.run, step.tenant.policy
    recent = run.cutoff - timedelta(days=policy.recency_days)
    unattributed = Lesson.objects.filter(
        Q(recalled_by=[]) | Q(recalled_by__contains=[UNKNOWN_ASKER]),
        until=STILL,
        recalled_at__1__gte=recent,
        scope_id__in=list(lessons.shared_scopes().values_list("id", flat=True)),
    )
    ahead = unattributed.filter(passage_id__gt=run.bookmark) if run.bookmark else unattributed
    passage_ids = list(ahead.order_by("passage_id").values_list("passage_id", flat=True)[:SHAPED_PER_STEP])
    run.bookmark = str(passage_ids[-1]) if len(passage_ids) == SHAPED_PER_STEP else None
    if not passage_ids:
        return
    found: dict[UUID, list[Recalled]] = {passage_id: [] for passage_id in passage_ids}
    credits = Credit.objects.filter(live=True, until=STILL, at__gte=recent, passage_ids__overlap=passage_ids)
    rows = credits.values_list("receipt_id", "teacher_id", "at", "passage_ids")
    for recall_id, teacher_id, at, returned in rows.iterator():
        for passage_id in found.keys() & returned:
            found[passage_id].append(Recalled(at, asker_of(teacher_id or recall_id, passage_id=passage_id)))
    with lessons.revising(run, passage_ids, policy=policy) as tallies:
        for key, tally in tallies.items():
            # Where the receipts have passed their retention, expiry still needs the latest time.
            tally.recalled = found[key.passage_id] or [max(tally.recalled)]


def shape(step: Step) -> None:
    run = step.run
    own = Lesson.objects.filter(since=run.number, weight__gt=0).order_by("passage_id")
    tallies = lessons.read(
        (own.filter(passage_id__gt=run.bookmark) if run.bookmark else own)[:SHAPED_PER_STEP]
    )
    run.bookmark = str(max(tallies).passage_id) if len(tallies) == SHAPED_PER_STEP else None
    lessons.shape(tallies, embedder_id=run.embedder)


def rewind() -> None:
    """Have an unfinished run make its lessons again, because their inputs are about to change."""
    stages = Run.Stage.values
    learning = stages[stages.index(Run.Stage.TAKE_BACK) : stages.index(Run.Stage.DONE)]
    if run := Run.objects.filter(stage__in=learning).first():
        Lesson.objects.filter(since=run.number).delete()
        Lesson.objects.filter(until=run.number).update(until=STILL)
        Run.objects.filter(id=run.id).update(stage=Run.Stage.TAKE_BACK, bookmark=None, replay={}, refusal="")


def follow_embedder(tenant: Tenant) -> bool:
    """Rebuild a batch of the lessons that were made with another embedder. Return False if none was left."""
    kept = Run.objects.filter(kept=True)
    if not kept.exclude(embedder=tenant.embedder).exists():
        return False
    rewind()
    # Clearing the name means that a switch back to the old embedder, halfway through, is noticed too.
    kept.update(embedder="")
    stale = Lesson.objects.exclude(embedder=tenant.embedder)
    some = stale.filter(weight__gt=0).order_by("passage_id").values_list("passage_id", flat=True).distinct()
    if passage_ids := list(some[:RELEARNED_PER_STEP]):
        _sum_afresh(lessons.read(stale.filter(passage_id__in=passage_ids)), tenant)
    else:
        stale.update(embedder=tenant.embedder)
        kept.update(embedder=tenant.embedder)
        QueryVector.objects.exclude(embedder=tenant.embedder).delete()
    return True


def _teach(step: Step, credits: QuerySet[Credit], *, sign: int) -> None:
    run = step.run
    ahead = credits.filter(receipt_id__gt=run.bookmark) if run.bookmark else credits
    found = credit_records(ahead.order_by("receipt_id")[:CREDITS_PER_STEP])
    taken, passage_ids = [], set()
    for record in found:
        taken.append(record)
        passage_ids |= lessons.passages_of([record])
        if len(passage_ids) >= PASSAGES_PER_STEP:
            break
    more = len(taken) < len(found) or len(found) == CREDITS_PER_STEP
    run.bookmark = str(taken[-1].recall_id) if more else None
    if taken:
        lessons.teach(run, taken, sign=sign, policy=step.tenant.policy)


def _sum_afresh(tallies: dict[lessons.Key, Tally], tenant: Tenant) -> None:
    runs_of = {
        key.passage_id: [other for other in tallies if other.passage_id == key.passage_id] for key in tallies
    }
    for tally in tallies.values():
        tally.query_sum = None
    credits = Credit.objects.filter(passage_ids__overlap=list(runs_of)).exclude(weights__contained_by=[0])
    recall_ids = sorted(set(credits.values_list("receipt_id", flat=True)))
    for start in range(0, len(recall_ids), CREDITS_PER_STEP):
        found = credit_records(credits.filter(receipt_id__in=recall_ids[start : start + CREDITS_PER_STEP]))
        query_sums = lessons.query_sums_of(found, tenant.embedder)
        for record in found:
            for share in record.shares:
                for key in runs_of.get(share.passage_id, ()):
                    if share.weight and record.since <= key.since < record.until:
                        tallies[key].add_to_query_sum(
                            query_sums[record.recall_id, record.since], weight=share.weight
                        )
    lessons.rewrite(tallies, embedder_id=tenant.embedder, policy=tenant.policy)
