"""This screen lists the ledger, jumps to an entry, verifies the ledger, and downloads checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse, JsonResponse
from rest_framework.exceptions import ValidationError

from audit import spreadsheet
from audit.api.ledger import CheckpointSerializer
from audit.ledger import Checkpoint, checkpoint, entries, sentence
from audit.verification import Verification, verify
from console.forms import Form, json_object, moment
from console.paging import ListScreen, attachment, page_of
from console.screen import Context, command
from recall.models import Version
from recall.models.sources import latest_by_source
from recalld_core.api.problems import validation_problem
from recalld_core.errors import Invalid
from recalld_core.ledger import Action
from recalld_core.listing import Listing, cursor_for
from recalld_core.models import LedgerEntry
from tenants.roles import Permission

ENTRIES_ABOVE = 3
"""A jump shows this many later entries above the one that was sought."""
MAX_SEQUENCE = 2**62


@dataclass(frozen=True, kw_only=True)
class Row:
    entry: LedgerEntry
    sentence: str
    source_id: UUID | None
    source: Version | None
    """This is the latest version of the entry's source, unless the source is no longer stored."""


class Jump(Form):
    entry = forms.IntegerField(label="Go to entry", required=False, min_value=1, max_value=MAX_SEQUENCE)


class LedgerFilters(Form):
    action = forms.ChoiceField(
        label="Action", choices=[("", "Any"), *((each, each) for each in Action.values)], required=False
    )
    since = moment("From")
    until = moment("Until")


class VerifyForm(Form):
    kept = json_object("A checkpoint that you kept", hint="Optional: paste the file's text", rows=3)


class Ledger(ListScreen):
    template = "console/ledger.html"
    section = "ledger"
    needs = Permission.LEDGER
    filters_class = LedgerFilters
    columns = spreadsheet.LEDGER

    verification: Verification | None = None
    kept: Checkpoint | None = None

    def listing(self, **wanted: Any) -> Listing[Any]:
        return entries(actor=self.actor, **wanted).reversed()

    def read(self) -> Context:
        jump = self.asked(Jump)
        context = self._around(jump) if jump.given and not self.filters.given else super().read()
        context |= {"jump": jump, "rows": _rows(context["page"].rows)}
        return context | {"verification": self.verification, "kept": self.kept, **self._fault()}

    def _around(self, jump: Jump) -> Context:
        sought, listing = jump.given["entry"], self.listing()
        later = LedgerEntry.objects.filter(sequence__gt=sought + ENTRIES_ABOVE).exists()
        start = cursor_for(listing.key, [sought + ENTRIES_ABOVE + 1]) if later else None
        if not LedgerEntry.objects.filter(sequence=sought).exists():
            jump.add_error("entry", f"The ledger has no entry {sought:,}.")
        return {
            "filters": self.filters,
            "page": page_of(listing, self.request, start=start),
            "sought": sought,
        }

    def _fault(self) -> Context:
        """Return the entry at which a verification failed, and the source that it concerns."""
        if self.verification is None or self.verification.first_bad_entry is None:
            return {}
        entry = LedgerEntry.objects.filter(sequence=self.verification.first_bad_entry).first()
        source_id = self.verification.unrecorded_source or (_source_of(entry) if entry else None)
        source = _stored([source_id]).get(source_id)
        return {"bad_entry": entry, "bad_source_id": source_id, "bad_source": source}

    @command(VerifyForm, Permission.LEDGER)
    def verify(self, kept: dict[str, Any] | None) -> HttpResponse:
        self.kept = None if kept is None else _checkpoint_of(kept)
        self.verification = verify(actor=self.actor, checkpoint=self.kept)
        return self.show()

    @command(Form, Permission.LEDGER)
    def checkpoint(self) -> HttpResponse:
        head = checkpoint(actor=self.actor)
        name = f"{self.actor.tenant.name}-checkpoint-{head.sequence}.json"
        return JsonResponse(CheckpointSerializer(head).data, headers=attachment(name))


def _rows(listed: Sequence[LedgerEntry]) -> list[Row]:
    source_ids = [_source_of(entry) for entry in listed]
    stored = _stored(source_ids)
    return [
        Row(entry=entry, sentence=sentence(entry), source_id=source_id, source=stored.get(source_id))
        for entry, source_id in zip(listed, source_ids, strict=True)
    ]


def _source_of(entry: LedgerEntry) -> UUID | None:
    """Return the source that an entry names. The details of an altered entry may have any shape."""
    try:
        return UUID(entry.details["source"])
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _stored(source_ids: Sequence[UUID | None]) -> dict[UUID | None, Version]:
    return latest_by_source(source_ids, "text", "turn", "outline")


def _checkpoint_of(kept: dict[str, Any]) -> Checkpoint:
    shape = CheckpointSerializer(data=kept)
    try:
        shape.is_valid(raise_exception=True)
    except ValidationError as error:
        raise Invalid.of_field("kept", f"This is not a checkpoint. {validation_problem(error)}") from None
    return Checkpoint(**shape.validated_data)
