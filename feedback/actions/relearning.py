"""Making the lessons again after a change of embedder."""

from feedback.actions import lessons
from feedback.actions.learning import CREDITS_A_STEP, rewind
from feedback.models import Credit, QueryVector
from feedback.queries.credits import teachings
from feedback.tally import Tally
from recall.models import Lesson, Run
from tenants.models import Tenant

RELEARNED_A_STEP = 200


def follow_embedder(tenant: Tenant) -> bool:
    """Remake some of the lessons that another embedder made. False once there are none."""
    kept = Run.objects.filter(kept=True)
    if not kept.exclude(embedder=tenant.embedder).exists():
        return False
    rewind()
    kept.update(embedder="")  # so that going back to the old embedder halfway is noticed too
    stale = Lesson.objects.exclude(embedder=tenant.embedder)
    some = stale.filter(weight__gt=0).order_by("passage_id").values_list("passage_id", flat=True).distinct()
    if passage_ids := list(some[:RELEARNED_A_STEP]):
        _pull_afresh(lessons.read(stale.filter(passage_id__in=passage_ids)), tenant)
    else:
        stale.update(embedder=tenant.embedder)
        kept.update(embedder=tenant.embedder)
        QueryVector.objects.exclude(embedder=tenant.embedder).delete()
    return True


def _pull_afresh(tallies: dict[lessons.Key, Tally], tenant: Tenant) -> None:
    runs_of = {
        key.passage_id: [other for other in tallies if other.passage_id == key.passage_id] for key in tallies
    }
    for tally in tallies.values():
        tally.pull = None
    credits = Credit.objects.filter(passage_ids__overlap=list(runs_of)).exclude(weights__contained_by=[0])
    recall_ids = sorted(set(credits.values_list("receipt_id", flat=True)))
    for start in range(0, len(recall_ids), CREDITS_A_STEP):
        found = teachings(credits.filter(receipt_id__in=recall_ids[start : start + CREDITS_A_STEP]))
        pulls = lessons.pulls_of(found, tenant.embedder)
        for teaching in found:
            for share in teaching.shares:
                for key in runs_of.get(share.passage_id, ()):
                    if share.weight and teaching.since <= key.since < teaching.until:
                        tallies[key].add_pull(pulls[teaching.recall_id, teaching.since], weight=share.weight)
    lessons.rewrite(tallies, embedder_id=tenant.embedder, policy=tenant.policy)
