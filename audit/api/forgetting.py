"""These routes forget what a user said, list the forgettings, and undo them."""

from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit.api.views import ListingView
from audit.forgetting.forget import forget, list_forgettings, undo
from audit.models import Forgetting, ForgottenSource
from recalld_core.api.fields import BlankAsNull, Identifier, StrictSerializer, Time, Uuid, Words
from recalld_core.api.pagination import PageQuery
from tenants.api import TenantView
from tenants.roles import Permission


class ForgetSerializer(StrictSerializer):
    """Give exactly one of `source_id` and `about`."""

    user_id = Identifier()
    source_id = Uuid(required=False, help_text="This names one of the user's turns or facts.")
    about = Words(help_text='This names a topic in a few words, such as "my diabetes".')
    dry_run = serializers.BooleanField(default=False, help_text="If true, the sources are only listed.")


class ForgettingQuerySerializer(PageQuery):
    user_id = Identifier(required=False)


class ForgottenSourceSerializer(serializers.Serializer[Any]):
    source_id = serializers.UUIDField(source="version.source_id")
    external_id = serializers.CharField(source="version.external_id", allow_null=True)
    role = serializers.CharField(source="version.role")
    text = serializers.CharField(source="version.text")
    reason = serializers.ChoiceField(ForgottenSource.Reason.values)


class ForgottenSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(
        source="forgetting.id", allow_null=True, help_text="This is null if nothing was withdrawn."
    )
    sources = ForgottenSourceSerializer(many=True)


class ForgettingSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(source="forgetting.id")
    user_id = serializers.CharField(source="forgetting.user.external_id", allow_null=True)
    case_id = serializers.CharField(
        source="forgetting.case.external_id", allow_null=True, help_text="This is set if there is no user."
    )
    origin = serializers.ChoiceField(Forgetting.Origin.values, source="forgetting.origin")
    actor = serializers.CharField(source="forgetting.actor")
    at = Time(source="forgetting.at")
    undone_at = Time(source="forgetting.undone_at", allow_null=True)
    undone_by = BlankAsNull(source="forgetting.undone_by")
    sources = ForgottenSourceSerializer(many=True)


class ForgetView(TenantView):
    needs = {"POST": Permission.WRITE}
    for_tokens = ("POST",)

    @extend_schema("forget", request=ForgetSerializer, responses=ForgottenSerializer)
    def post(self, request: Request) -> Response:
        """Withdraw what a user said, with the replies to it, its later echoes and its facts.

        Nothing is erased. To erase a source that this lists, send its id to `POST /v1/erasures`.
        """
        outcome = forget(actor=self.actor, idempotency=self.idempotency, **self.body(ForgetSerializer))
        return Response(ForgottenSerializer(outcome).data)


class ForgettingsView(ListingView):
    needs = {"GET": Permission.HISTORY}

    @extend_schema(
        "list_forgettings", parameters=[ForgettingQuerySerializer], responses=ForgettingSerializer(many=True)
    )
    def get(self, request: Request) -> HttpResponseBase:
        """List the forgettings, newest first, each with the sources that it withdrew."""
        user_id = self.query(ForgettingQuerySerializer).get("user_id")
        return self.listed(lambda: list_forgettings(actor=self.actor, user_id=user_id), ForgettingSerializer)


class UndoView(TenantView):
    needs = {"POST": Permission.REVIEW}

    @extend_schema("undo_forgetting", request=None, responses=ForgettingSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Restore the sources that a forgetting withdrew."""
        return Response(ForgettingSerializer(undo(actor=self.actor, forgetting_id=id)).data)
