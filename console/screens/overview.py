"""The overview screen shows what needs attention, and how the recalls of recent days went."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Aggregate, Count, FloatField, Q, QuerySet
from django.db.models.functions import TruncDate
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django_q.models import Schedule

from audit.models import Review
from console import charts
from console.job_reports import Report, move_report, unmended_failures
from console.screen import Context, Screen
from feedback.expiry import expiring
from feedback.models import Signal
from recall.models import Receipt, Version
from recall.sources.stats import Stats, stats
from tenants.roles import Permission

WORKER_SILENT_FOR = timedelta(minutes=3)
REVIEW_EVERY = timedelta(days=31)
MUCH_TO_EXPIRE = 0.05
DAYS = 30


@dataclass(frozen=True)
class Notice:
    tone: str
    title: str
    advice: str
    link: str = ""


@dataclass(frozen=True, kw_only=True)
class Day:
    day: date
    recalls: int = 0
    empty: int = 0
    median: float | None = None
    p95: float | None = None
    good: int = 0
    bad: int = 0


class Overview(Screen):
    template = "console/overview.html"
    section = "overview"

    def read(self) -> Context:
        held, days, move = stats(actor=self.actor), recent_days(), move_report(self.actor.tenant)
        return {
            "held": held,
            "is_new": not (held.sources or held.withdrawn or held.blocked),
            "failed_move": move if move and move.can_retry else None,
            "matters": [*self._faults(held), *self._failed_jobs(), *self._held_up(move), *self._chores(held)],
            "charts": _charts(days),
            "days": DAYS,
            "commands": _first_commands(self.request.build_absolute_uri("/v1")),
        }

    def _faults(self, held: Stats) -> Iterator[Notice]:
        # The worker advances each schedule when it fires, and one schedule fires every minute.
        if Schedule.objects.filter(next_run__lt=timezone.now() - WORKER_SILENT_FOR).exists():
            advice = "Queued writes and scoring wait until whoever runs this service starts it again."
            yield Notice("bad", "The worker has stopped", advice)
        if held.failed:
            title = f"{held.failed:,} write{pluralize(held.failed)} failed"
            yield Notice("bad", title, "See why, and retry.", f"{self.url('sources')}?kind=all&state=failed")
        if held.pending:
            title = f"{held.pending:,} write{pluralize(held.pending, ' is,s are')} pending"
            stuck = Version.objects.filter(status=Version.Status.PENDING).exclude(error="")
            advice = f"Not yet recallable. {stuck.values_list('error', flat=True).last() or ''}".strip()
            yield Notice("warn", title, advice, f"{self.url('sources')}?kind=all&state=pending")

    def _failed_jobs(self) -> Iterator[Notice]:
        for report in unmended_failures(self.actor.tenant):
            title = f"A job failed: {report.name}"
            if self.actor.may(Permission.MANAGE):
                yield Notice("bad", title, report.cause, self.url("jobs"))
            else:
                yield Notice("bad", title, "An owner can see why, under Jobs in the settings.")

    def _held_up(self, move: Report | None) -> Iterator[Notice]:
        if move and move.job.finished_at is None and move.cause:
            link = self.url("embedder") if self.actor.may(Permission.MANAGE) else ""
            yield Notice("warn", f"The move to {move.job.params['embedder']} is held up", move.cause, link)

    def _chores(self, held: Stats) -> Iterator[Notice]:
        latest = Review.objects.order_by("-opened_at").first()
        if latest and not latest.signed_off_at:
            advice = f"{latest.items.filter(verdict='').count()} left to hold against their originals."
            yield Notice("warn", "A coherence review is due", advice, self.url("review", latest.id))
        elif (
            held.chunks
            and timezone.now() - (latest.opened_at if latest else self.actor.tenant.created_at) > REVIEW_EVERY
        ):
            yield Notice(
                "warn", "A coherence review is due", "None was opened this month.", self.url("reviews")
            )
        if (count := expiring(actor=self.actor).count()) > MUCH_TO_EXPIRE * held.chunks:
            title = f"{count:,} chunk{pluralize(count)} will be archived within 30 days"
            yield Notice("", title, "Pin what must stay in the search.", self.url("expiring"))


class Percentile(Aggregate):
    function = "percentile_cont"
    template = "%(function)s(%(share)s) WITHIN GROUP (ORDER BY %(expressions)s)"
    output_field = FloatField()


def recent_days() -> list[Day]:
    """Return the daily figures for live recalls and for signals, from the oldest day up to today."""
    start = timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS - 1)
    recalls = _by_day(
        Receipt.objects.filter(at__gte=start, purpose=Receipt.Purpose.LIVE),
        recalls=Count("*"),
        empty=Count("id", filter=~Q(empty_reason="")),
        median=Percentile("milliseconds", share=0.5),
        p95=Percentile("milliseconds", share=0.95),
    )
    bad = Q(kind__in=Signal.BAD)
    signals = _by_day(
        Signal.objects.filter(at__gte=start), good=Count("id", filter=~bad), bad=Count("id", filter=bad)
    )
    days = [start.date() + timedelta(days=offset) for offset in range(DAYS)]
    return [Day(**{"day": day, **recalls.get(day, {}), **signals.get(day, {})}) for day in days]


def _charts(days: Sequence[Day]) -> list[charts.Chart]:
    if not (recalls := sum(day.recalls for day in days)):
        return []
    labels = [f"{day.day.day} {day.day:%b}" for day in days]
    signals = {"good": [day.good for day in days], "bad": [day.bad for day in days]}
    times = {"median": [day.median for day in days], "p95": [day.p95 for day in days]}
    empty = {"empty": [day.empty / day.recalls if day.recalls else None for day in days]}
    count = "{:,.0f}".format
    return [
        charts.bars(
            "Recalls a day",
            f"{recalls:,} in all",
            labels,
            {"recalls": [day.recalls for day in days]},
            show=count,
        ),
        charts.bars(
            "No result",
            f"{sum(day.empty for day in days) / recalls:.0%} of recalls",
            labels,
            empty,
            show="{:.0%}".format,
        ),
        charts.bars("Signals", "", labels, signals, show=count),
        charts.lines("Latency", "", labels, times, show="{:,.0f} ms".format),
    ]


def _first_commands(api: str) -> dict[str, str]:
    def curl(route: str, body: str) -> str:
        headers = "-H \"Authorization: Bearer $RECALLD_API_KEY\" -H 'Content-Type: application/json'"
        return f"curl {api}/{route} {headers} \\\n  -d '{body}'"

    return {
        "Store a document": curl(
            "sources", '{"title": "Refunds", "text": "Refunds are paid within 14 days."}'
        ),
        "Record a turn": curl(
            "turns", '{"case_id": "c1", "turns": [{"role": "user", "content": "I sent it back."}]}'
        ),
        "Recall, in other words": curl(
            "recall", '{"case_id": "c1", "query": "When do I get my money back?"}'
        ),
    }


def _by_day(rows: QuerySet[Any], **figures: Aggregate) -> dict[date, dict[str, Any]]:
    return {row["day"]: row for row in rows.values(day=TruncDate("at")).annotate(**figures)}
