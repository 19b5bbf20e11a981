"""Find and archive the passages that nobody uses. Call the queries inside `in_tenant`."""

from datetime import datetime, timedelta

from django.db.models import Exists, F, OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce, Greatest, Power
from django.utils import timezone

from feedback.runs import covered_until
from recall.indexing.serving import archive, lock_sources
from recall.models import (
    STILL,
    ArchivePeriod,
    Chunk,
    Confirmation,
    Hit,
    Hold,
    Lesson,
    Passage,
    Receipt,
    Source,
    Version,
)
from recall.ranking.learning import WEEK, week_of
from recalld_core.db.isolation import in_tenant
from recalld_core.erasure import take_erasure_lock
from recalld_core.jobs import Again
from recalld_core.models import Job
from tenants.policy import Policy
from tenants.roles import Actor, Permission

PASSAGES_PER_SLICE = 1_000


class LookedUp(Exists):
    """This is an EXISTS that Postgres cannot turn into a join.

    Postgres estimates one row for a small table, and would join such tables with slow nested scans.
    """

    template = "EXISTS(%(subquery)s OFFSET 0)"


def expiring(*, actor: Actor, within_days: int = 30) -> QuerySet[Passage]:
    """Return the passages that expiry will archive within the given days, unless they are recalled first."""
    actor.require(Permission.READ_LEARNING)
    return unused(at=timezone.now() + timedelta(days=within_days), policy=actor.tenant.policy)


def unused(*, at: datetime, policy: Policy) -> QuerySet[Passage]:
    """Return the live passages that are due to be archived at a time, oldest first, each with its `score`."""
    since = at - timedelta(days=policy.expiry_days)
    mine = OuterRef("id")
    old_version = Version.objects.filter(id=OuterRef("version"), valid_from__lte=since, valid_until=None)
    settled = Chunk.objects.filter(LookedUp(old_version), passage=mine)
    passages = Passage.objects.all() if policy.expiry_enabled else Passage.objects.none()
    return (
        passages.filter(LookedUp(settled), live=True, source__pinned=False)
        .exclude(source__kind__in=Source.DRAWN_FROM_TURNS)
        .exclude(Exists(ArchivePeriod.objects.filter(passage=mine, until__gt=since)))
        .exclude(Exists(Confirmation.objects.filter(source=OuterRef("source"), at__gt=since)))
        .exclude(scope__case__last_turn_at__gt=since)
        .exclude(Exists(Hold.objects.filter(source=OuterRef("source"))))
        .exclude(Exists(Hold.objects.filter(case=OuterRef("scope__case"))))
        .exclude(Exists(Hold.objects.filter(user=OuterRef("scope__user"))))
        .exclude(Exists(Lesson.objects.filter(passage=mine, until=STILL, recalled_at__0__gt=since)))
        .exclude(id__in=_recalled_since_the_last_run(since).values("passage"))
        .annotate(score=_score(at, policy))
        .filter(score__lt=policy.expiry_score)
        .order_by("id")
    )


def run_slice(job: Job) -> Again | None:
    with in_tenant(job.tenant_id):
        take_erasure_lock()  # Placing a legal hold takes this lock too.
        due = unused(at=timezone.now(), policy=job.tenant.policy).only("source_id")
        ahead = due.filter(id__gt=job.params["after"]) if "after" in job.params else due
        found = list(ahead[:PASSAGES_PER_SLICE])
        lock_sources({passage.source_id for passage in found})
        # The passages are checked again under the locks, since a source may just have been pinned, changed or
        # erased.
        passages = list(due.filter(id__in=[passage.id for passage in found]))
        sources = archive(passages, actor=Actor.system(job.tenant)) if passages else 0
    done = {"passages": len(passages), "sources": sources}
    job.counts = {name: job.counts.get(name, 0) + number for name, number in done.items()}
    if len(found) < PASSAGES_PER_SLICE:
        return None
    job.params["after"] = str(found[-1].id)
    return Again()


def _recalled_since_the_last_run(since: datetime) -> QuerySet[Chunk]:
    hits = Hit.objects.filter(
        receipt__at__gt=max(since, covered_until()),
        receipt__learn=True,
        receipt__purpose=Receipt.Purpose.LIVE,
    )
    return Chunk.objects.filter(id__in=hits.values("chunk_id"))


def _score(at: datetime, policy: Policy) -> Coalesce:
    """Return the SQL for a passage's usage score at a time. It mirrors `recall.ranking.learning.faded`."""
    half_lives = Greatest(week_of(at) - F("week"), 0) * Value(WEEK.days / policy.usage_half_life_days)
    lesson = Lesson.in_force().filter(passage=OuterRef("id"))
    return Coalesce(Subquery(lesson.values(faded=F("score") * Power(0.5, half_lives))), 0.0)
