"""This screen lists a tenant's sources, and uploads files."""

from dataclasses import replace
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.db.models.functions import Left
from django.http import HttpResponse

from console.forms import Checked, Form, Upload, callers_id, choice, line, search
from console.paging import newest_first, page_of
from console.screen import Context, Screen, command
from recall.api.source_formats import EncodingName
from recall.models import Source, Version
from recall.models.sources import DEFAULT_COLLECTION
from recall.sources.drafts import Draft
from recall.sources.queries import list_sources
from recall.sources.uploads import upload
from recalld_core.errors import Conflict
from tenants.roles import Permission

OPENING_CHARS = 200


class SourceFilters(Form):
    q = search("Search", "Words, title, id or collection")
    kind = forms.ChoiceField(
        label="Kind",
        choices=[("", "Documents"), ("turn", "Turns"), ("all", "Documents and turns"), ("fact", "Facts")],
        required=False,
    )
    state = choice("State", Source.State.values, blank="Any state")
    status = choice("Status", Version.Status.values, blank="Any status")


class UploadForm(Form):
    file = Upload(label="File", help_text="A file of the same name becomes that source's next version.")
    title = line("Title", required=False)
    collection = callers_id("Collection", initial=DEFAULT_COLLECTION, strip=True)
    audience = callers_id(
        "Audience",
        strip=True,
        help_text="Such as staff. Left blank, a known file keeps its own, and a new one is for every user.",
    )
    encoding = Checked(
        EncodingName(),
        label="Encoding",
        required=False,
        help_text="Such as cp1251. Left blank, it is detected.",
    )
    widen = forms.BooleanField(
        label="Widen who sees it",
        required=False,
        help_text="Lifts or replaces the audience of a file of this name.",
    )


class Sources(Screen):
    template = "console/sources.html"
    section = "sources"

    def read(self) -> Context:
        filters = self.asked(SourceFilters)
        wanted = filters.given
        kind = wanted.pop("kind", Source.Kind.DOCUMENT)
        versions = list_sources(actor=self.actor, kind=None if kind == "all" else kind, **wanted)
        versions = versions.defer("text", "turn").annotate(opening=Left("text", OPENING_CHARS))
        return {"filters": filters, "page": page_of(newest_first(versions, "id"), self.request)}

    @command(UploadForm, Permission.WRITE)
    def upload(self, file: "UploadedFile[bytes]", **details: Any) -> HttpResponse:
        draft = Draft(external_id=file.name, **{name: value for name, value in details.items() if value})
        if draft.widen:
            draft = replace(draft, audience=details["audience"])
        try:
            written = upload(actor=self.actor, name=str(file.name), content=file.read(), draft=draft)
        except Conflict as refusal:
            if refusal.code != "would_widen":
                raise
            advice = refusal.errors["audience"][0].replace('say "widen": true', 'tick "Widen who sees it"')
            raise Conflict.of_field("audience", advice) from None
        outcome = (
            f"Stored as version {written.version}."
            if written.changed
            else "Nothing changed: it was stored already."
        )
        return self.done(outcome, to=self.url("source", written.id))
