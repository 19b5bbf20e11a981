"""These routes list the ledger, take a checkpoint of it and verify it."""

from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit import spreadsheet
from audit.api.views import ListingView, RangeQuery, first_answer, page_or_sheet
from audit.ledger import Checkpoint, checkpoint, entries, sentence
from audit.verification import verify
from recalld_core.api.fields import StrictSerializer, Time
from recalld_core.digests import as_json
from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry
from tenants.api import TenantView
from tenants.roles import Permission


class LedgerQuerySerializer(RangeQuery):
    action = serializers.ChoiceField(Action.values, required=False)


class EntrySerializer(serializers.Serializer[Any]):
    """Each field is given exactly as it is hashed."""

    format = serializers.IntegerField()
    sequence = serializers.IntegerField()
    at = serializers.SerializerMethodField()
    action = serializers.CharField()
    actor = serializers.CharField()
    details = serializers.JSONField()
    previous = serializers.CharField()
    hash = serializers.CharField()
    sentence = serializers.SerializerMethodField(help_text="This says what the actor did. It is not hashed.")

    @extend_schema_field(OpenApiTypes.DATETIME)
    def get_at(self, entry: LedgerEntry) -> Any:
        return as_json(entry.at)  # This format keeps the microseconds even when they are 0, as the hash does.

    def get_sentence(self, entry: LedgerEntry) -> str:
        return sentence(entry)


class CheckpointSerializer(StrictSerializer):
    sequence = serializers.IntegerField(min_value=1)
    hash = serializers.RegexField(
        r"^[0-9a-f]{64}$", error_messages={"invalid": "Give 64 hexadecimal digits."}
    )
    at = Time(required=False)


class VerifySerializer(StrictSerializer):
    checkpoint = CheckpointSerializer(required=False, help_text="Give a checkpoint that you kept elsewhere.")


class VerificationSerializer(serializers.Serializer[Any]):
    ok = serializers.BooleanField()
    first_bad_entry = serializers.IntegerField(
        allow_null=True, help_text="This is the sequence number of the first entry that fails."
    )
    reason = serializers.CharField(allow_null=True)
    entries = serializers.IntegerField(help_text="This many entries were checked.")
    versions = serializers.IntegerField()
    receipts = serializers.IntegerField()
    head = CheckpointSerializer(allow_null=True, help_text="This is the last entry of the unbroken chain.")


class LedgerView(ListingView):
    needs = {"GET": Permission.LEDGER}

    @extend_schema(
        "list_ledger", parameters=[LedgerQuerySerializer], responses=page_or_sheet(EntrySerializer)
    )
    def get(self, request: Request) -> HttpResponseBase:
        """List the ledger's entries, in the chain's order."""
        wanted = self.query(LedgerQuerySerializer)
        return self.listed(
            lambda: entries(actor=self.actor, **wanted), EntrySerializer, columns=spreadsheet.LEDGER
        )


class CheckpointView(TenantView):
    needs = {"GET": Permission.LEDGER}

    @extend_schema("get_checkpoint", responses=CheckpointSerializer)
    def get(self, request: Request) -> Response:
        """Return the ledger's latest entry. Keep it where the database's owner cannot change it."""
        return Response(CheckpointSerializer(checkpoint(actor=self.actor)).data)


class VerifyView(TenantView):
    needs = {"POST": Permission.LEDGER}

    @extend_schema("verify_ledger", request=VerifySerializer, responses=VerificationSerializer)
    def post(self, request: Request) -> Response:
        """Verify the ledger's chain, and check the stored data against it.

        Each request verifies afresh, unless it repeats an idempotency key.
        """
        kept = self.body(VerifySerializer).get("checkpoint")
        found = verify(actor=self.actor, checkpoint=kept and Checkpoint(**kept))
        return first_answer(self, VerificationSerializer(found).data)
