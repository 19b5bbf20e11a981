"""The API's routes for adding, reading and changing cases."""

from http import HTTPStatus
from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from recall.sources.cases import CaseDraft, SavedCase, amend_case, get_case, list_cases, save_cases
from recalld_core.api.fields import Batch, BlankAsNull, Identifier, Label, Metadata, StrictSerializer, Time
from recalld_core.api.pagination import PageQuery
from tenants.api import TenantView
from tenants.roles import Permission


class CaseChangeSerializer(StrictSerializer):
    """Fields that are left out keep their values."""

    title = Label()
    status = Identifier(required=False, help_text="Your own word for it. At first it is `open`.")
    metadata = Metadata(required=False)


class NewCaseSerializer(CaseChangeSerializer):
    case_id = Identifier()


class CaseBatchSerializer(StrictSerializer):
    cases = Batch(child=NewCaseSerializer(), allow_empty=False)


class CaseQuerySerializer(PageQuery):
    case_id = Identifier(required=False)
    user_id = Identifier(required=False)
    status = Identifier(required=False)


class CaseSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    case_id = serializers.CharField(source="external_id")
    title = BlankAsNull()
    status = serializers.CharField()
    metadata = serializers.DictField()
    created_at = Time()
    last_turn_at = Time(allow_null=True)


class SavedCasesSerializer(serializers.Serializer[Any]):
    results = CaseSerializer(many=True)


def _status(saved: list[SavedCase]) -> HTTPStatus:
    return HTTPStatus.CREATED if any(each.created for each in saved) else HTTPStatus.OK


class CasesView(TenantView):
    needs = {"GET": Permission.READ, "POST": Permission.WRITE}

    @extend_schema("list_cases", parameters=[CaseQuerySerializer], responses=CaseSerializer(many=True))
    def get(self, request: Request) -> Response:
        wanted = self.query(CaseQuerySerializer)
        with self.reading():
            return self.page(list_cases(actor=self.actor, **wanted), CaseSerializer)

    @extend_schema(
        "save_case", request=NewCaseSerializer, responses=dict.fromkeys((200, 201), CaseSerializer)
    )
    def post(self, request: Request) -> Response:
        """Add a case, or change the one with that `case_id`."""
        draft = CaseDraft(**self.body(NewCaseSerializer))
        saved = save_cases(actor=self.actor, drafts=[draft], idempotency=self.idempotency)
        return Response(CaseSerializer(saved[0].case).data, status=_status(saved))


class CaseBatchView(TenantView):
    needs = {"POST": Permission.WRITE}

    @extend_schema(
        "save_cases", request=CaseBatchSerializer, responses=dict.fromkeys((200, 201), SavedCasesSerializer)
    )
    def post(self, request: Request) -> Response:
        drafts = [CaseDraft(**fields) for fields in self.body(CaseBatchSerializer)["cases"]]
        saved = save_cases(actor=self.actor, drafts=drafts, idempotency=self.idempotency)
        results = [each.case for each in saved]
        return Response(SavedCasesSerializer({"results": results}).data, status=_status(saved))


class CaseView(TenantView):
    needs = {"GET": Permission.READ, "PATCH": Permission.WRITE}

    @extend_schema("get_case", responses=CaseSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        with self.reading():
            return Response(CaseSerializer(get_case(actor=self.actor, case_id=id)).data)

    @extend_schema("change_case", request=CaseChangeSerializer, responses=CaseSerializer)
    def patch(self, request: Request, id: UUID) -> Response:
        case = amend_case(actor=self.actor, case_id=id, **self.body(CaseChangeSerializer))
        return Response(CaseSerializer(case).data)
