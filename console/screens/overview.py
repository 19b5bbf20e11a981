from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.template.defaultfilters import pluralize
from django.utils import timezone
from django_q.models import Schedule

from audit.models import Review
from console import charts
from console.activity import DAYS, Day, recent_days
from console.screen import Context, Screen
from feedback.expiry import expiring
from recall.sources.stats import Stats, stats

WORKER_SILENT_FOR = timedelta(minutes=3)
REVIEW_EVERY = timedelta(days=31)
MUCH_TO_EXPIRE = 0.05


@dataclass(frozen=True)
class Matter:
    tone: str
    title: str
    advice: str
    link: str = ""


class Overview(Screen):
    template = "console/overview.html"
    section = "overview"

    def read(self) -> Context:
        held, days = stats(actor=self.actor), recent_days()
        return {
            "held": held,
            "is_new": not (held.sources or held.withdrawn or held.blocked),
            "matters": [*self._faults(held), *self._chores(held)],
            "charts": _charts(days),
            "days": DAYS,
            "commands": _first_commands(self.request.build_absolute_uri("/v1")),
        }

    def _faults(self, held: Stats) -> Iterator[Matter]:
        # The worker moves each schedule on as it fires, and one of them fires every minute.
        if Schedule.objects.filter(next_run__lt=timezone.now() - WORKER_SILENT_FOR).exists():
            advice = "Queued writes and scoring wait until whoever runs this service starts it again."
            yield Matter("bad", "The worker has stopped", advice)
        if held.failed:
            title = f"{held.failed:,} write{pluralize(held.failed)} failed"
            yield Matter("bad", title, "See why, and retry.", f"{self.url('sources')}?kind=all&status=failed")
        if held.pending:
            title = f"{held.pending:,} write{pluralize(held.pending, ' is,s are')} waiting"
            yield Matter(
                "warn",
                title,
                "Stored, and not yet recallable.",
                f"{self.url('sources')}?kind=all&status=pending",
            )

    def _chores(self, held: Stats) -> Iterator[Matter]:
        latest = Review.objects.order_by("-opened_at").first()
        if latest and not latest.signed_off_at:
            advice = f"{latest.items.filter(verdict='').count()} left to hold against their originals."
            yield Matter("warn", "A coherence review is due", advice, self.url("review", latest.id))
        elif (
            held.chunks
            and timezone.now() - (latest.opened_at if latest else self.actor.tenant.created_at) > REVIEW_EVERY
        ):
            yield Matter(
                "warn", "A coherence review is due", "None was opened this month.", self.url("reviews")
            )
        if (count := expiring(actor=self.actor).count()) > MUCH_TO_EXPIRE * held.chunks:
            title = f"{count:,} chunk{pluralize(count)} will be archived within 30 days"
            yield Matter("", title, "Pin what must stay in the search.", self.url("expiring"))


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
