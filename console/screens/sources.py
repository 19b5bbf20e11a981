"""This screen lists a tenant's sources, and uploads files."""

from dataclasses import replace
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.db.models.functions import Left
from django.http import HttpResponse, QueryDict
from django.template.defaultfilters import pluralize

from console.forms import Checked, Form, Upload, callers_id, choice, line, search
from console.paging import newest_first, page_of
from console.screen import Context, Screen, command
from console.standing import STANDINGS, announce, state_name
from recall.api.source_formats import EncodingName
from recall.indexing.backlog import retry_failed
from recall.indexing.parse import resume_pending
from recall.models import Source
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
    state = choice("State", STANDINGS, blank="Any state")

    def __init__(self, query: QueryDict, **options: Any) -> None:
        """Accept the API's `status` and its state `blocked` too, since a kept link may have them."""
        query = query.copy()
        query["state"] = state_name(query.get("state") or query.get("status", ""))
        super().__init__(query, **options)


def encoding_field() -> Checked:
    hint = "Such as cp1251. Left blank, it is detected."
    return Checked(EncodingName(), label="Encoding", required=False, help_text=hint)


class UploadForm(Form):
    file = Upload(label="File", help_text="A file of the same name becomes that source's next version.")
    title = line("Title", required=False)
    collection = callers_id("Collection", initial=DEFAULT_COLLECTION, strip=True)
    audience = callers_id(
        "Audience",
        strip=True,
        help_text="Such as staff. Left blank, a known file keeps its own, and a new one is for every user.",
    )
    encoding = encoding_field()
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
        kind, state = wanted.pop("kind", Source.Kind.DOCUMENT), wanted.pop("state", None)
        versions = list_sources(actor=self.actor, kind=None if kind == "all" else kind, **wanted)
        if state:
            versions = versions.filter(STANDINGS[state])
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
        announce(self.request, written)
        return self.done(to=self.url("source", written.id))

    @command(Form, Permission.MANAGE)
    def retry(self) -> HttpResponse:
        """Do what `recalld retry` does."""
        count = resume_pending(actor=self.actor) + retry_failed(actor=self.actor)
        if not count:
            return self.done("None of these was refused by the embedder. Open each to see what it needs.")
        queued = f"{count:,} source{pluralize(count, ' is,s are')} pending again."
        return self.done(queued, to=self.here(state="pending", status=None, cursor=None))
