"""These routes erase data, and place and release legal holds."""

from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit import spreadsheet
from audit.api.views import ListingView, OwnerQuery, SheetQuery, first_answer, page_or_sheet
from audit.erasure.erase import erase, get_erasure, list_erasures, preview
from audit.erasure.footprint import Subject
from audit.erasure.holds import get_hold, list_holds, place_hold, release_hold
from audit.models import Erasure
from recalld_core.api.fields import BlankAsNull, Label, StrictSerializer, Time, Uuid
from recalld_core.api.pagination import PageQuery
from tenants.api import TenantView
from tenants.roles import Permission


class SubjectSerializer(StrictSerializer, OwnerQuery):
    source_id = Uuid(required=False)


class NewErasureSerializer(SubjectSerializer):
    """Name exactly one of `user_id`, `case_id` and `source_id`."""

    dry_run = serializers.BooleanField(
        default=False, help_text="If true, the data is only counted, and nothing is erased."
    )
    wait = serializers.BooleanField(default=True, help_text="If false, the erasure is queued.")


class ErasureQuerySerializer(SheetQuery, SubjectSerializer):
    pass


class ErasureSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(allow_null=True, help_text="A preview has no id.")
    subject = serializers.ChoiceField(Erasure.Subject.values)
    status = serializers.ChoiceField(Erasure.Status.values)
    error = BlankAsNull()
    counts = serializers.DictField(
        child=serializers.IntegerField(), help_text="This counts the erased rows by kind."
    )
    survives = serializers.DictField(
        child=serializers.IntegerField(),
        help_text="This counts other people's data that touched the subject and stays.",
    )
    actor = serializers.CharField()
    requested_at = Time()
    erased_at = Time(allow_null=True)
    entry = serializers.IntegerField(
        allow_null=True, help_text="This ledger entry holds the receipt's digest."
    )


class ErasuresView(ListingView):
    needs = {"GET": Permission.READ_ERASURES, "POST": Permission.ERASE}

    @extend_schema(
        "list_erasures", parameters=[ErasureQuerySerializer], responses=page_or_sheet(ErasureSerializer)
    )
    def get(self, request: Request) -> HttpResponseBase:
        """List erasure receipts, newest first. A subject's receipts are found by a keyed hash of its id."""
        named = self.query(ErasureQuerySerializer)
        subject = Subject.of(**named) if named else None
        return self.listed(
            lambda: list_erasures(actor=self.actor, subject=subject),
            ErasureSerializer,
            columns=spreadsheet.ERASURES,
        )

    @extend_schema(
        "erase", request=NewErasureSerializer, responses=dict.fromkeys((200, 201, 202), ErasureSerializer)
    )
    def post(self, request: Request) -> Response:
        """Erase a user, a case or a source for good.

        Under a legal hold, the answer is a 409 that names the hold.
        """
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


class NewHoldSerializer(SubjectSerializer):
    """Name exactly one of `user_id`, `case_id` and `source_id`."""

    reason = Label()


class HoldSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    user_id = serializers.CharField(source="user.external_id", allow_null=True)
    case_id = serializers.CharField(source="case.external_id", allow_null=True)
    source_id = serializers.UUIDField(allow_null=True)
    reason = BlankAsNull()
    actor = serializers.CharField()
    created_at = Time()


class HoldsView(ListingView):
    needs = {"GET": Permission.READ_SETTINGS, "POST": Permission.MANAGE}

    @extend_schema("list_holds", parameters=[PageQuery], responses=HoldSerializer(many=True))
    def get(self, request: Request) -> HttpResponseBase:
        """List the legal holds that are in force."""
        self.query(PageQuery)
        return self.listed(lambda: list_holds(actor=self.actor), HoldSerializer)

    @extend_schema("place_hold", request=NewHoldSerializer, responses={201: HoldSerializer})
    def post(self, request: Request) -> Response:
        """Keep a user, a case or a source from erasure, expiry and the end of receipt retention."""
        body = self.body(NewHoldSerializer)
        reason = body.pop("reason", "")
        hold = place_hold(
            actor=self.actor, subject=Subject.of(**body), reason=reason, idempotency=self.idempotency
        )
        return Response(HoldSerializer(hold).data, status=201)


class HoldView(TenantView):
    needs = {"GET": Permission.READ_SETTINGS, "DELETE": Permission.MANAGE}

    @extend_schema("get_hold", responses=HoldSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        with self.reading():
            return Response(HoldSerializer(get_hold(actor=self.actor, hold_id=id)).data)

    @extend_schema("release_hold", responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        release_hold(actor=self.actor, hold_id=id)
        return Response(status=204)
