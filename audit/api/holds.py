from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit.actions.holds import place_hold, release_hold
from audit.api.erasures import SubjectSerializer
from audit.api.views import ListingView
from audit.queries.holds import get_hold, list_holds
from audit.subjects import Subject
from recalld_core.api.fields import BlankAsNull, Label, Time
from recalld_core.api.pagination import PageQuery
from tenants.api import TenantView
from tenants.roles import Permission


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
