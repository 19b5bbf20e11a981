"""Read scoring runs and the usage that they measured. Call these functions inside `in_tenant`."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from recall.models import Lesson, Passage, Run
from recall.ranking.learning import faded, week_of
from recalld_core.errors import NotFound
from tenants.policy import Policy
from tenants.roles import Actor, Permission

OVERLAP = timedelta(seconds=60)
"""A row gets its timestamp just before it commits, so each run rereads this much of the previous period."""
BEGINNING = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Move:
    passage: Passage
    change: float
    """This is the change in the passage's usage score, with each user counted once a week."""


@dataclass(frozen=True)
class Moves:
    rose: list[Move]
    sank: list[Move]


def covered_until() -> datetime:
    """Return the time before which everything that was recorded has been scored."""
    latest = Run.objects.filter(stage=Run.Stage.DONE).order_by("-number").values_list("cutoff", flat=True)
    return cutoff - OVERLAP if (cutoff := latest.first()) else BEGINNING


def list_runs(*, actor: Actor) -> QuerySet[Run]:
    """Return the finished runs, newest first."""
    actor.require(Permission.READ_LEARNING)
    return Run.objects.filter(stage=Run.Stage.DONE).order_by("-number")


def get_run(*, actor: Actor, run_id: UUID) -> Run:
    run = list_runs(actor=actor).filter(id=run_id).first()
    if run is None:
        raise NotFound("There is no such run.")
    return run


def moves_of(*, actor: Actor, run: Run) -> Moves:
    """Return the passages whose usage scores this run changed most, the largest change first."""
    actor.require(Permission.READ_LEARNING)
    moves = [
        Move(passage, run.moves[str(passage.id)]) for passage in Passage.objects.filter(id__in=run.moves)
    ]
    moves.sort(key=lambda move: (-abs(move.change), move.passage.id))
    return Moves(rose=[m for m in moves if m.change > 0], sank=[m for m in moves if m.change < 0])


@dataclass(frozen=True, kw_only=True)
class Usage:
    count: int = 0
    """This many recalls returned the passage and went well."""
    bad_count: int = 0
    score: float = 0.0
    last_recalled_at: datetime | None = None


def usage_of(passage_ids: Collection[UUID], *, policy: Policy) -> dict[UUID, Usage]:
    this_week = week_of(timezone.now())
    lessons = Lesson.in_force().filter(passage_id__in=passage_ids)
    rows = lessons.values_list("passage_id", "count", "bad_count", "score", "week", "recalled_at")
    return dict.fromkeys(passage_ids, Usage()) | {
        passage_id: Usage(
            count=count,
            bad_count=bad_count,
            score=faded(score, weeks=this_week - week, half_life_days=policy.usage_half_life_days),
            last_recalled_at=max(recalled_at, default=None),
        )
        for passage_id, count, bad_count, score, week, recalled_at in rows
    }
