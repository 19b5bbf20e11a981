"""The API's routes for adding, reading, changing, withdrawing and syncing sources."""

import re
from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from recall.api import source_formats
from recall.api.source_formats import (
    FormParser,
    NewSourceSerializer,
    SourceBatchSerializer,
    SourceChangeSerializer,
    SourceQuerySerializer,
    SourceSerializer,
    UploadSerializer,
    VersionSerializer,
)
from recall.sources.drafts import Draft
from recall.sources.lifecycle import restore, withdraw
from recall.sources.queries import get_source, list_sources, list_versions
from recall.sources.sync import sync
from recall.sources.uploads import upload
from recall.sources.write import amend, write
from recalld_core.api.fields import Entries, Identifier, StrictSerializer
from recalld_core.api.pagination import PageQuery
from recalld_core.api.parsers import JsonParser
from tenants.api import TenantView
from tenants.roles import Permission

SHA256 = re.compile(r"\A[0-9a-fA-F]{64}\Z")


class SourcesView(TenantView):
    needs = {"GET": Permission.READ, "POST": Permission.WRITE}
    for_tokens = ("GET",)
    parser_classes = (JsonParser, FormParser)

    @extend_schema("list_sources", parameters=[SourceQuerySerializer], responses=SourceSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List sources, oldest first. A session's turns come in order."""
        wanted = self.query(SourceQuerySerializer)
        with self.reading():
            return self.page(list_sources(actor=self.actor, **wanted), source_formats.shape_for(self.actor))

    @extend_schema(
        "add_source",
        request={JsonParser.media_type: NewSourceSerializer, FormParser.media_type: UploadSerializer},
        responses=source_formats.WRITTEN,
    )
    def post(self, request: Request) -> Response:
        """Add a document, as JSON or as a file.

        If a document has that `external_id` already, it gets a new version.
        """
        if request.content_type.lower().startswith(FormParser.media_type):
            return self._upload()
        fields = self.body(NewSourceSerializer)
        wait = fields.pop("wait")
        [source] = write(actor=self.actor, drafts=[Draft(**fields)], wait=wait, idempotency=self.idempotency)
        return source_formats.one(source)

    def _upload(self) -> Response:
        fields = self.body(UploadSerializer)
        file, wait = fields.pop("file"), fields.pop("wait")
        return source_formats.one(
            upload(
                actor=self.actor,
                name=file.name,
                content=file.content,
                draft=Draft(**fields),
                wait=wait,
                idempotency=self.idempotency,
            )
        )


class SourceBatchView(TenantView):
    needs = {"POST": Permission.WRITE}

    @extend_schema("add_sources", request=SourceBatchSerializer, responses=source_formats.WRITTEN_BATCH)
    def post(self, request: Request) -> Response:
        """Add many documents. Either all are stored, or none is and the error names every faulty document."""
        body = self.body(SourceBatchSerializer)
        waits = [body["wait"], *(fields.pop("wait") for fields in body["sources"])]
        drafts = [Draft(**fields) for fields in body["sources"]]
        return source_formats.many(
            write(
                actor=self.actor,
                drafts=drafts,
                wait=all(waits),
                batch="sources",
                idempotency=self.idempotency,
            )
        )


class SourceView(TenantView):
    needs = {"GET": Permission.READ, "PATCH": Permission.WRITE, "DELETE": Permission.WRITE}
    for_tokens = ("GET", "PATCH", "DELETE")

    @extend_schema("get_source", responses=SourceSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        with self.reading():
            source = get_source(actor=self.actor, source_id=id)
            return Response(source_formats.shape_for(self.actor)(source).data)

    @extend_schema("change_source", request=SourceChangeSerializer, responses=source_formats.WRITTEN)
    def patch(self, request: Request, id: UUID) -> Response:
        """Change some fields of a source, as a new version.

        This is the only way to move it to another user or case.
        """
        fields = self.body(SourceChangeSerializer)
        wait = fields.pop("wait")
        return source_formats.one(amend(actor=self.actor, source_id=id, draft=Draft(**fields), wait=wait))

    @extend_schema("withdraw_source", responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """Stop recalling a source. Its history is kept."""
        withdraw(actor=self.actor, source_id=id)
        return Response(status=204)


class VersionsView(TenantView):
    needs = {"GET": Permission.READ}

    @extend_schema("list_versions", parameters=[PageQuery], responses=VersionSerializer(many=True))
    def get(self, request: Request, id: UUID) -> Response:
        """List a source's versions, oldest first."""
        self.query(PageQuery)
        with self.reading():
            return self.page(list_versions(actor=self.actor, source_id=id), VersionSerializer)


class RestoreView(TenantView):
    needs = {"POST": Permission.WRITE}

    @extend_schema("restore_source", request=None, responses=source_formats.WRITTEN)
    def post(self, request: Request, id: UUID) -> Response:
        """Bring a source back into use."""
        self.body(StrictSerializer)
        return source_formats.one(restore(actor=self.actor, source_id=id, idempotency=self.idempotency))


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
