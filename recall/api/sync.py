import re
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from recall.actions.sync import sync
from recalld_core.api.fields import Entries, Identifier, StrictSerializer
from tenants.api import TenantView
from tenants.roles import Permission

SHA256 = re.compile(r"\A[0-9a-fA-F]{64}\Z")


class SyncSerializer(StrictSerializer):
    collection = Identifier()
    manifest = Entries(
        child=serializers.RegexField(SHA256, error_messages={"invalid": "Give a SHA-256, as 64 hex digits."}),
        help_text="Each `external_id` that the collection should hold, with its `sha256`.",
    )
    prune = serializers.BooleanField(
        default=False, help_text="Withdraw the rest, unless the manifest is empty."
    )
    force = serializers.BooleanField(
        default=False,
        help_text="Prune even if that leaves under half of a collection of more than ten documents.",
    )
    dry_run = serializers.BooleanField(default=False, help_text="Give the same answer, and change nothing.")
    user_id = Identifier(required=False, help_text="Sync this user's documents, not the shared ones.")
    case_id = Identifier(
        required=False,
        help_text="Sync this case's documents, or with `user_id` only that user's in the case.",
    )

    def validate_manifest(self, manifest: dict[str, str]) -> dict[str, str]:
        identifier = Identifier()
        return {identifier.run_validation(external_id): sha256 for external_id, sha256 in manifest.items()}


class DifferencesSerializer(serializers.Serializer[Any]):
    missing = serializers.ListField(child=serializers.CharField())
    changed = serializers.ListField(child=serializers.CharField())
    withdrawn = serializers.ListField(child=serializers.CharField())


class SyncView(TenantView):
    needs = {"POST": Permission.WRITE}

    @extend_schema("sync_sources", request=SyncSerializer, responses=DifferencesSerializer)
    def post(self, request: Request) -> Response:
        """Find which documents of a collection need sending, and withdraw those that are gone."""
        differences = sync(actor=self.actor, **self.body(SyncSerializer), idempotency=self.idempotency)
        return Response(DifferencesSerializer(differences).data)
