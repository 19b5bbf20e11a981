from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from recall.actions.uploading import upload
from recall.actions.withdrawing import withdraw
from recall.actions.writing import amend, restore, write
from recall.api import written
from recall.api.source_shapes import (
    NewSourceSerializer,
    SourceBatchSerializer,
    SourceChangeSerializer,
    SourceQuerySerializer,
    SourceSerializer,
    VersionSerializer,
)
from recall.api.uploads import FormParser, UploadSerializer
from recall.drafts import Draft
from recall.queries.sources import get_source, list_sources, list_versions
from recalld_core.api.fields import StrictSerializer
from recalld_core.api.pagination import PageQuery
from recalld_core.api.parsers import JsonParser
from tenants.api import TenantView
from tenants.roles import Permission


class SourcesView(TenantView):
    needs = {"GET": Permission.READ, "POST": Permission.WRITE}
    parser_classes = (JsonParser, FormParser)

    @extend_schema("list_sources", parameters=[SourceQuerySerializer], responses=SourceSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List sources, oldest first. A session's turns come in order."""
        wanted = self.query(SourceQuerySerializer)
        with self.reading():
            return self.page(list_sources(actor=self.actor, **wanted), SourceSerializer)

    @extend_schema(
        "add_source",
        request={JsonParser.media_type: NewSourceSerializer, FormParser.media_type: UploadSerializer},
        responses=written.WRITTEN,
    )
    def post(self, request: Request) -> Response:
        """Add a document, or a version of the one with that `external_id`: as JSON, or as a file."""
        if request.content_type.lower().startswith(FormParser.media_type):
            return self._upload()
        fields = self.body(NewSourceSerializer)
        wait = fields.pop("wait")
        [source] = write(actor=self.actor, drafts=[Draft(**fields)], wait=wait, idempotency=self.idempotency)
        return written.one(source)

    def _upload(self) -> Response:
        fields = self.body(UploadSerializer)
        file, wait = fields.pop("file"), fields.pop("wait")
        return written.one(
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

    @extend_schema("add_sources", request=SourceBatchSerializer, responses=written.WRITTEN_BATCH)
    def post(self, request: Request) -> Response:
        """Add many documents. They are stored whole, or refused with every faulty one named."""
        body = self.body(SourceBatchSerializer)
        waits = [body["wait"], *(fields.pop("wait") for fields in body["sources"])]
        drafts = [Draft(**fields) for fields in body["sources"]]
        return written.many(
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

    @extend_schema("get_source", responses=SourceSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        with self.reading():
            return Response(SourceSerializer(get_source(actor=self.actor, source_id=id)).data)

    @extend_schema("change_source", request=SourceChangeSerializer, responses=written.WRITTEN)
    def patch(self, request: Request, id: UUID) -> Response:
        """Change some fields, as a new version. Only this moves a source to another user or case."""
        fields = self.body(SourceChangeSerializer)
        wait = fields.pop("wait")
        return written.one(amend(actor=self.actor, source_id=id, draft=Draft(**fields), wait=wait))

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

    @extend_schema("restore_source", request=None, responses=written.WRITTEN)
    def post(self, request: Request, id: UUID) -> Response:
        """Bring a source back into use."""
        self.body(StrictSerializer)
        return written.one(restore(actor=self.actor, source_id=id, idempotency=self.idempotency))
