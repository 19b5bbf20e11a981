"""These screens show one source: its versions, its text, and the recalls that were given it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse

from audit import diffs, spreadsheet
from audit.exposure import exposure
from console.forms import Form, Upload, our_id
from console.paging import ListScreen, page_of
from console.screen import Context, Screen, command
from console.screens.sources import encoding_field
from console.standing import announce
from feedback.runs import usage_of
from recall.models import Version
from recall.sources.drafts import Draft
from recall.sources.lifecycle import restore, withdraw
from recall.sources.queries import get_source, list_versions
from recall.sources.uploads import upload_version
from recall.sources.write import amend
from recalld_core.errors import Conflict, NotFound
from recalld_core.listing import Listing
from tenants.roles import Permission

VERSIONS_LISTED = 30
MAX_VERSION = 2**31 - 1


class View(Form):
    version = forms.IntegerField(required=False, min_value=1, max_value=MAX_VERSION)
    changes = forms.BooleanField(required=False)


class PinForm(Form):
    pinned = forms.BooleanField(required=False, widget=forms.HiddenInput)


class VersionForm(Form):
    file = Upload(label="File", help_text="It may have any name. The title and who sees it stay as they are.")
    encoding = encoding_field()


class SourceScreen(Screen):
    template = "console/source.html"
    section = "sources"

    def read(self) -> Context:
        view, latest = self.asked(View).given, get_source(actor=self.actor, source_id=self.kwargs["id"])
        versions = list_versions(actor=self.actor, source_id=latest.source_id).reverse()
        shown = versions.filter(number=view.get("version", latest.number)).first()
        if shown is None:
            raise NotFound("This source has no such version.")
        near = versions.filter(number__lte=shown.number + VERSIONS_LISTED // 2).defer("text", "turn")
        context: Context = {
            "latest": latest,
            "source": latest.source,
            "shown": shown,
            "versions": near[:VERSIONS_LISTED],
        }
        if latest.status != Version.Status.READY:
            context["recalled"] = versions.filter(Version.CURRENT).values_list("number", flat=True).first()
        if view.get("changes") and (before := versions.filter(number__lt=shown.number).first()):
            pieces = diffs.abridged(diffs.by_word(before.text, shown.text))
            return context | {"before": before, "pieces": pieces}
        return context | self._chunks(shown)

    def _chunks(self, version: Version) -> Context:
        page = page_of(
            Listing(tables=[version.chunks.select_related("passage")], key=("start", "id")), self.request
        )
        usage = usage_of([chunk.passage_id for chunk in page.rows], policy=self.actor.tenant.policy)
        return {"page": page, "chunks": [(chunk, usage[chunk.passage_id]) for chunk in page.rows]}

    @command(PinForm, Permission.WRITE)
    def pin(self, pinned: bool) -> HttpResponse:
        with _while_in_use():
            amend(actor=self.actor, source_id=self.kwargs["id"], draft=Draft(pinned=pinned))
        return self.done("Pinned: it is never archived." if pinned else "Unpinned.")

    @command(Form, Permission.WRITE)
    def withdraw(self) -> HttpResponse:
        withdraw(actor=self.actor, source_id=self.kwargs["id"])
        return self.done(
            "Withdrawn. It is no longer recalled, and sending the same text will not bring it back."
        )

    @command(Form, Permission.WRITE)
    def restore(self) -> HttpResponse:
        """Restore the source. This is also how a failed write is tried again."""
        written = restore(actor=self.actor, source_id=self.kwargs["id"], idempotency=self.idempotency)
        if written.changed or written.status != Version.Status.READY:
            announce(self.request, written)
            return self.done(to=self.request.path)
        return self.done(f"Version {written.version} is active.", to=self.request.path)

    @command(VersionForm, Permission.WRITE)
    def upload(self, file: "UploadedFile[bytes]", encoding: str | None) -> HttpResponse:
        with _while_in_use():
            written = upload_version(
                actor=self.actor,
                source_id=self.kwargs["id"],
                name=str(file.name),
                content=file.read(),
                encoding=encoding or "",
            )
        announce(self.request, written)
        return self.done(to=self.request.path)


@contextmanager
def _while_in_use() -> Iterator[None]:
    """Explain the refusal of a change to a source that was withdrawn after its page was opened."""
    try:
        yield
    except Conflict as refusal:
        if refusal.code != "out_of_use":
            raise
        raise Conflict("This source has been withdrawn. Restore it first.") from None


class ExposureFilters(Form):
    version = forms.IntegerField(
        label="Version",
        required=False,
        min_value=1,
        max_value=MAX_VERSION,
        widget=forms.NumberInput({"placeholder": "Any"}),
    )
    chunk_id = our_id(required=False)


class ExposureScreen(ListScreen):
    """This screen lists the recalls that were given a source."""

    template = "console/exposure.html"
    section = "sources"
    needs = Permission.HISTORY
    filters_class = ExposureFilters
    columns = spreadsheet.EXPOSURE

    def listing(self, **wanted: Any) -> Listing[Any]:
        return exposure(actor=self.actor, source_id=self.kwargs["id"], **wanted).reversed()

    def read(self) -> Context:
        return {"latest": get_source(actor=self.actor, source_id=self.kwargs["id"]), **super().read()}
