"""These settings screens change the embedder, list jobs, and download exports."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.http import FileResponse, HttpResponse

from console.forms import Form, callers_id, line, our_id
from console.job_reports import move_report, reports_of
from console.paging import newest_first, page_of
from console.retrying import retry_job
from console.screen import Context, Screen, command
from console.standing import announce
from recall.indexing.failed_moves import abandon_move, resume_move
from recall.indexing.reembed import cancel_reembedding, start_reembedding, tokens_used
from recall.sources.write import Written
from recalld_core.errors import Forbidden, Invalid
from tenants.roles import Permission
from transfer.api import download

QUEUED = "The move is queued. The present embedder serves until it is complete."


class EmbedderForm(Form):
    embedder = line(
        "Move to", help_text="Such as openai/text-embedding-3-small. A hosted one is sent all your text."
    )


class JobForm(Form):
    job = our_id()


class ExportForm(Form):
    user_id = callers_id("Only this user")
    case_id = callers_id("Only this case")


class Embedder(Screen):
    template = "console/settings/embedder.html"
    section = "policy"
    needs = Permission.MANAGE

    def read(self) -> Context:
        report = move_report(self.actor.tenant)
        moving = report.job if report and report.job.finished_at is None else None
        return {"report": report, "moving": moving, "tokens": tokens_used()}

    @command(EmbedderForm, Permission.MANAGE)
    def move(self, embedder: str) -> HttpResponse:
        try:
            start_reembedding(actor=self.actor, embedder=embedder)
        except Forbidden as refusal:
            # An embedder that is not on offer is a fault of the field, not the role.
            raise Invalid.of_fields(refusal.errors) from None
        return self.done(QUEUED)

    @command(JobForm, Permission.MANAGE)
    def retry(self, job: UUID) -> HttpResponse:
        with _naming_no_field():
            resume_move(actor=self.actor, job_id=job)
        return self.done(QUEUED)

    @command(JobForm, Permission.MANAGE)
    def skip(self, job: UUID) -> HttpResponse:
        with _naming_no_field():
            resume_move(actor=self.actor, job_id=job, skip=True)
        return self.done(QUEUED)

    @command(JobForm, Permission.MANAGE)
    def abandon(self, job: UUID) -> HttpResponse:
        abandon_move(actor=self.actor, job_id=job)
        return self.done(f"The move is abandoned. Recalls stay on {self.actor.tenant.embedder}.")

    @command(JobForm, Permission.MANAGE)
    def cancel(self, job: UUID) -> HttpResponse:
        cancel_reembedding(actor=self.actor, job_id=job)
        return self.done("The move is cancelled.")


class Jobs(Screen):
    template = "console/settings/jobs.html"
    section = "policy"
    needs = Permission.MANAGE

    def read(self) -> Context:
        page = page_of(newest_first(self.actor.tenant.jobs.all(), "id"), self.request)
        return {"page": page, "reports": reports_of(page.rows, tenant=self.actor.tenant)}

    @command(JobForm, Permission.MANAGE)
    def retry(self, job: UUID) -> HttpResponse:
        outcome = retry_job(actor=self.actor, job_id=job)
        if isinstance(outcome, Written):
            announce(self.request, outcome)
            return self.done(to=self.url("source", outcome.id))
        return self.done("The job is queued again.", to=self.request.path)


class Export(Screen):
    template = "console/settings/export.html"
    section = "policy"
    needs = Permission.MANAGE

    @command(ExportForm, Permission.MANAGE)
    def download(self, **whose: str | None) -> FileResponse:
        return download(actor=self.actor, **whose)


@contextmanager
def _naming_no_field() -> Iterator[None]:
    """Report a refused embedder as a plain sentence, since the form that resumes a move has no such field."""
    try:
        yield
    except (Forbidden, Invalid) as refusal:
        causes = refusal.errors.get("embedder", [str(refusal)])
        raise Invalid(f"The move was not started. {' '.join(causes)}") from None
