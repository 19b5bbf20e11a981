"""These settings screens change the embedder, list jobs, and download exports."""

from uuid import UUID

from django.http import FileResponse, HttpResponse

from console.forms import Form, callers_id, line, our_id
from console.paging import newest_first, page_of
from console.screen import Context, Screen, command
from recall.indexing.reembed import cancel_reembedding, reembedding_under_way, start_reembedding, tokens_used
from tenants.roles import Permission
from transfer.api import download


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
        return {"moving": reembedding_under_way(self.actor.tenant), "tokens": tokens_used()}

    @command(EmbedderForm, Permission.MANAGE)
    def move(self, embedder: str) -> HttpResponse:
        start_reembedding(actor=self.actor, embedder=embedder)
        return self.done("Re-embedding is queued. The present embedder serves until it is complete.")

    @command(JobForm, Permission.MANAGE)
    def cancel(self, job: UUID) -> HttpResponse:
        cancel_reembedding(actor=self.actor, job_id=job)
        return self.done("The move is cancelled.")


class Jobs(Screen):
    template = "console/settings/jobs.html"
    section = "policy"
    needs = Permission.MANAGE

    def read(self) -> Context:
        return {"page": page_of(newest_first(self.actor.tenant.jobs.defer("params"), "id"), self.request)}


class Export(Screen):
    template = "console/settings/export.html"
    section = "policy"
    needs = Permission.MANAGE

    @command(ExportForm, Permission.MANAGE)
    def download(self, **whose: str | None) -> FileResponse:
        return download(actor=self.actor, **whose)
