"""This screen lists the ledger, verifies it, and downloads checkpoints."""

from typing import Any

from django import forms
from django.http import HttpResponse, JsonResponse
from rest_framework.exceptions import ValidationError

from audit import spreadsheet
from audit.api.ledger import CheckpointSerializer
from audit.ledger import Checkpoint, checkpoint, entries, sentence
from audit.verification import Verification, verify
from console.forms import Form, json_object, moment
from console.paging import ListScreen, attachment
from console.screen import Context, command
from recalld_core.api.problems import validation_problem
from recalld_core.errors import Invalid
from recalld_core.ledger import Action
from recalld_core.listing import Listing
from tenants.roles import Permission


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
        context = super().read()
        said = [(entry, sentence(entry)) for entry in context["page"].rows]
        return context | {"entries": said, "verification": self.verification, "kept": self.kept}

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


def _checkpoint_of(kept: dict[str, Any]) -> Checkpoint:
    shape = CheckpointSerializer(data=kept)
    try:
        shape.is_valid(raise_exception=True)
    except ValidationError as error:
        raise Invalid.of_field("kept", f"This is not a checkpoint. {validation_problem(error)}") from None
    return Checkpoint(**shape.validated_data)
