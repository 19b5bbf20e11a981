"""These screens show the scoring runs, the questions that memory fails to answer, and what expires next."""

from collections.abc import Sequence
from uuid import UUID

from django.http import HttpResponse
from django.utils import timezone

from console import charts
from console.expiry_dates import due_at, with_last_use
from console.forms import Form, our_id
from console.paging import newest_first, page_of
from console.screen import Context, Screen, command
from feedback.expiry import expiring
from feedback.gaps import describe, list_gaps
from feedback.jobs import request_scoring
from feedback.runs import list_runs, moves_of
from feedback.scoring.activate import activate, roll_back
from recall.models import Run
from tenants.roles import Permission

RUNS_PER_PAGE = 12


class RunForm(Form):
    run = our_id()


class Runs(Screen):
    template = "console/learning/runs.html"
    section = "learning"
    needs = Permission.READ_LEARNING

    def read(self) -> Context:
        page = page_of(newest_first(list_runs(actor=self.actor), "number"), self.request, size=RUNS_PER_PAGE)
        if not page.rows:
            return {}
        wanted = self.asked(RunForm).given.get("run")
        shown = next((run for run in page.rows if run.id == wanted), page.rows[0])
        moves = moves_of(actor=self.actor, run=shown)
        return {
            "page": page,
            "shown": shown,
            "moves": {"Rose": moves.rose, "Sank": moves.sank},
            "chart": _replays(page.rows),
        }

    @command(RunForm, Permission.MANAGE)
    def activate(self, run: UUID) -> HttpResponse:
        return self.done(f"Run {activate(actor=self.actor, run_id=run).number} is in force.")

    @command(RunForm, Permission.MANAGE)
    def roll_back(self, run: UUID) -> HttpResponse:
        number = roll_back(actor=self.actor, run_id=run, idempotency=self.idempotency).number
        return self.done(
            f"Run {number} is rolled back. Later runs leave out the feedback that it learned from."
        )

    @command(Form, Permission.MANAGE)
    def score(self) -> HttpResponse:
        self.once(lambda: str(request_scoring(actor=self.actor).id))
        return self.done("Scoring is queued. Its run appears here when it is done.")


class Gaps(Screen):
    template = "console/learning/gaps.html"
    section = "learning"
    needs = Permission.READ_LEARNING

    def read(self) -> Context:
        closed = "closed" in self.request.GET
        page = page_of(newest_first(list_gaps(actor=self.actor, closed=closed), "count", "id"), self.request)
        return {"page": page, "gaps": describe(page.rows), "closed": closed}


class Expiring(Screen):
    template = "console/learning/expiring.html"
    section = "learning"
    needs = Permission.READ_LEARNING

    def read(self) -> Context:
        passages = with_last_use(expiring(actor=self.actor)).select_related("source")
        page, now = page_of(newest_first(passages, "id").reversed(), self.request), timezone.now()
        dated = [(each, due_at(each, policy=self.actor.tenant.policy, now=now)) for each in page.rows]
        return {"page": page, "passages": dated}


def _replays(runs: Sequence[Run]) -> charts.Chart | None:
    replayed = [run for run in reversed(runs) if run.replay.get("recalls")]
    if not replayed:
        return None
    series = {side: [run.replay[side] for run in replayed] for side in ("after", "before")}
    labels = [f"Run {run.number}" for run in replayed]
    return charts.lines("Replay of recent recalls", "", labels, series, show="{:.0%}".format)
