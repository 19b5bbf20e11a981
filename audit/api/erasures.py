from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit import columns
from audit.actions.erasing import erase, preview
from audit.api.views import ListingView, PartyQuery, SheetQuery, first_answer, page_or_sheet
from audit.models import Erasure
from audit.queries.erasures import get_erasure, list_erasures
from audit.subjects import Subject
from recalld_core.api.fields import BlankAsNull, StrictSerializer, Time, Uuid
from tenants.api import TenantView
from tenants.roles import Permission


class SubjectSerializer(StrictSerializer, PartyQuery):
    source_id = Uuid(required=False)


class NewErasureSerializer(SubjectSerializer):
    """Name exactly one of `user_id`, `case_id` and `source_id`."""

    dry_run = serializers.BooleanField(default=False, help_text="Count, and erase nothing.")
    wait = serializers.BooleanField(default=True, help_text="False queues it.")


class ErasureQuerySerializer(SheetQuery, SubjectSerializer):
    pass


class ErasureSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(allow_null=True, help_text="Null for a preview.")
    subject = serializers.ChoiceField(Erasure.Subject.values)
    status = serializers.ChoiceField(Erasure.Status.values)
    error = BlankAsNull()
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="What is erased.")
    survives = serializers.DictField(
        child=serializers.IntegerField(), help_text="Others' data that touched it."
    )
    actor = serializers.CharField()
    requested_at = Time()
    erased_at = Time(allow_null=True)
    entry = serializers.IntegerField(allow_null=True, help_text="The ledger entry that vouches for this.")


class ErasuresView(ListingView):
    needs = {"GET": Permission.READ_ERASURES, "POST": Permission.ERASE}

    @extend_schema(
        "list_erasures", parameters=[ErasureQuerySerializer], responses=page_or_sheet(ErasureSerializer)
    )
    def get(self, request: Request) -> HttpResponseBase:
        """List erasure receipts, newest first. Those of one subject are found by a keyed hash of its id."""
        named = self.query(ErasureQuerySerializer)
        subject = Subject.of(**named) if named else None
        return self.listed(
            lambda: list_erasures(actor=self.actor, subject=subject),
            ErasureSerializer,
            columns=columns.ERASURES,
        )

    @extend_schema(
        "erase", request=NewErasureSerializer, responses=dict.fromkeys((200, 201, 202), ErasureSerializer)
    )
    def post(self, request: Request) -> Response:
        """Erase a user, a case or a source for good. Under a legal hold it is a 409 that names the hold."""
        body = self.body(NewErasureSerializer)
        dry_run, wait = body.pop("dry_run"), body.pop("wait")
        subject = Subject.of(**body)
        if dry_run:
            counted = ErasureSerializer(preview(actor=self.actor, subject=subject)).data
            return first_answer(self, {**counted, "id": None})
        erasure = erase(actor=self.actor, subject=subject, wait=wait, idempotency=self.idempotency)
        return Response(
            ErasureSerializer(erasure).data, status=HTTPStatus.CREATED if wait else HTTPStatus.ACCEPTED
        )


class ErasureView(TenantView):
    needs = {"GET": Permission.READ_ERASURES}

    @extend_schema("get_erasure", responses=ErasureSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        with self.reading():
            return Response(ErasureSerializer(get_erasure(actor=self.actor, erasure_id=id)).data)
